/*
 * The input is what an authenticated peer sends over TCP, after a byte that says where the stream
 * is split. It goes through the framing, a session and the codec.
 */
#include "proto/session/session.h"
#include "tests/fuzz/peer.h"

static struct wire *wire;
static struct session session;
static struct decoder decoders[2];

/* What was decoded must encode to something that decodes to the same. */
static bool check_message(void *unused, const struct message *message, struct error *err)
{
    (void)unused;
    struct bytes first = {0}, second = {0};
    struct message again;
    insist(message_encode(&first, message->type, &message->challenge));
    struct span encoded = bytes_span(&first);
    insist(message_decode(&decoders[1], &encoded, &again, err) && encoded.size == 0);
    insist(message_encode(&second, again.type, &again.challenge));
    insist(span_equal(bytes_span(&first), bytes_span(&second)));
    bytes_free(&first);
    bytes_free(&second);
    return true;
}

static bool deliver(struct session *unused, struct span messages, struct error *err)
{
    (void)unused;
    return message_each(&decoders[0], messages, check_message, NULL, err);
}

static void transmit(struct session *unused, struct span head, struct span body)
{
    (void)unused;
    wire->ops->send_frame(wire, head, body);
}

/* The frame is copied, so that reading past its end shows. */
static void on_frame(struct wire *from, struct span frame)
{
    struct error err = {0};
    void *copy = memcpy(malloc(frame.size), frame.data, frame.size);
    if (session_receive(&session, (struct span){copy, frame.size}, &err)) {
        insist(session_flush(&session));
    } else {
        insist_explained(&err);
        wire_close(from);
    }
    free(copy);
}

static void on_chunk_done(struct chunk *chunk, bool succeeded)
{
    (void)succeeded;
    free(chunk);
}

static struct chunk *on_chunk(struct wire *from, const struct chunk_header *header)
{
    (void)from;
    insist(header->size > 0 && header->size <= FRAME_LIMIT);
    if (header->transfer % 2 == 0 || header->size > 64 * KIB)
        return NULL;
    struct chunk *chunk = malloc(sizeof *chunk + header->size);
    *chunk = (struct chunk){*header, {(char *)(chunk + 1), header->size}, on_chunk_done};
    return chunk;
}

static void on_broken(struct wire *from, const struct error *cause)
{
    insist_explained(cause);
    wire_close(from);
}

static void on_closed(struct wire *from)
{
    (void)from;
    wire = NULL;
}

static void on_connection(uv_stream_t *listener, int code)
{
    static const struct wire_events events = {on_frame, on_chunk, on_broken, on_closed};
    insist(code == 0 && (wire = tcp_accept(&loop, listener, &events, NULL)));
    tcp_trust(wire);
}

static int open_session(void)
{
    static const struct session_events events = {transmit, deliver};
    session_init(&session, &events);
    session_attach(&session);
    int fd = call_server();
    while (!wire)
        settle();
    return fd;
}

static void close_session(int fd)
{
    hang_up(fd);
    while (wire)
        settle();
    session_free(&session);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    int fd = open_session();
    struct bytes outbox = {0};
    for (int i = 0; i < 3; i++) /* for the peer to acknowledge */
        insist(ENCODE(&outbox, revoke, .attempt = 1) && session_send(&session, &outbox));
    bytes_free(&outbox);
    say(fd, (struct span){data + 1, size - 1}, data[0]);
    close_session(fd);
    return 0;
}

/* ---- Seeds: what a real session and wire send, for each message with all its fields ---- */

static void record(enum message_type type, const void *body)
{
    static char payload[] = "payload";
    int fd = open_session();
    struct bytes bytes = {0};
    for (int i = 0; i < 2; i++)
        insist(message_encode(&bytes, type, body) && session_send(&session, &bytes));
    insist(session_flush(&session));
    struct chunk *chunk = on_chunk(wire, &(struct chunk_header){1, 0, sizeof payload});
    chunk->region.data = payload;
    wire->ops->send_chunk(wire, chunk);
    settle();

    insist(bytes_append(&bytes, &(uint8_t){type}, 1) && bytes_reserve(&bytes, 4 * KIB));
    bytes.size += (size_t)recv(fd, bytes.data + bytes.size, 4 * KIB, 0);
    sow(&bytes);
    close_session(fd);
}

#define SAMPLE_number 300
#define SAMPLE_flag true
#define SAMPLE_text "text"
#define SAMPLE_bytes ((struct span){"bytes", 5})
#define SAMPLE_numbers ((struct numbers){(uint64_t[]){1, UINT64_MAX}, 2})
#define SAMPLE_texts ((struct texts){(const char *[]){"a", ""}, 2})

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    start_listening(on_connection);
#define FIELD(tag, type, name) .name = SAMPLE_##type,
#define MESSAGE(number, name, ...) record(MSG_##name, &(struct msg_##name){__VA_ARGS__});
#include "proto/messages/all.def"
    return 0;
}
