/*
 * Fuzzes TCP's framing, a session and the codec. The input's first byte says where to split the
 * stream into two writes. The rest is what an authenticated peer sends.
 */
#include "proto/session/session.h"
#include "tests/fuzz/peer.h"

static struct wire *wire;
static struct session session;
static struct decoder input_decoder, round_trip_decoder;

/* A decoded message must survive another round of encoding and decoding unchanged. */
static bool check_message(void *unused, const struct message *message, struct error *err)
{
    (void)unused;
    struct bytes first = {0}, second = {0};
    struct message again;
    insist(message_encode(&first, message->type, message_body(message)));
    struct span encoded = bytes_span(&first);
    insist(message_decode(&round_trip_decoder, &encoded, &again, err) && encoded.size == 0);
    insist(message_encode(&second, again.type, message_body(&again)));
    insist(span_equal(bytes_span(&first), bytes_span(&second)));
    bytes_free(&first);
    bytes_free(&second);
    return true;
}

static bool deliver(struct session *unused, struct span messages, struct error *err)
{
    (void)unused;
    return message_each(&input_decoder, messages, check_message, NULL, err);
}

static void transmit(struct session *unused, struct span head, struct span body)
{
    (void)unused;
    wire_send_frame(wire, head, body);
}

/* The frame is copied, so that a sanitizer sees any read past its end. */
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

/* Receives the small chunks of odd-numbered transfers, and discards the rest. */
static struct chunk *on_chunk(struct wire *from, const struct chunk_header *header)
{
    (void)from;
    insist(header->size > 0 && header->size <= FRAME_LIMIT);
    if (header->transfer % 2 == 0 || header->size > 64 * KIB)
        return NULL;
    struct chunk *chunk = malloc(sizeof *chunk + header->size);
    *chunk = (struct chunk){
        .header = *header,
        .region = {.data = (char *)(chunk + 1), .size = header->size},
        .done = on_chunk_done,
    };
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
    static const struct wire_events events = {
        .frame = on_frame, .chunk = on_chunk, .broken = on_broken, .closed = on_closed};
    insist(code == 0);
    wire = tcp_accept(&loop, listener, &events, NULL);
    insist(wire);
    tcp_trust(wire);
}

/* Returns the peer's socket. */
static int open_session(void)
{
    static const struct session_events events = {.transmit = transmit, .deliver = deliver};
    session_init(&session, &events);
    session_attach(&session);
    int fd = connect_to_server();
    while (!wire)
        run_loop();
    return fd;
}

static void close_session(int fd)
{
    reset_connection(fd);
    while (wire)
        run_loop();
    session_free(&session);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    int fd = open_session();

    /* These batches give the peer something to acknowledge. */
    struct bytes outbox = {0};
    for (int i = 0; i < 3; i++)
        insist(ENCODE(&outbox, revoke, .attempt = 1) && session_send(&session, &outbox));
    bytes_free(&outbox);
    send_split(fd, (struct span){data + 1, size - 1}, data[0]);
    close_session(fd);
    return 0;
}

/* ---- Seeds: what a real session and wire send, for each message with all its fields ---- */

/* Saves a seed that holds two batches of the message, and a chunk. */
static void record_seed(enum message_type type, const void *body)
{
    static char payload[] = "payload";
    int fd = open_session();
    struct bytes bytes = {0};
    for (int i = 0; i < 2; i++)
        insist(message_encode(&bytes, type, body) && session_send(&session, &bytes));
    insist(session_flush(&session));
    struct chunk *chunk =
        on_chunk(wire, &(struct chunk_header){.transfer = 1, .size = sizeof payload});
    chunk->region.data = payload;
    wire_send_chunk(wire, chunk);
    run_loop();

    uint8_t cut = type; /* any number will do, and this one varies */
    insist(bytes_append(&bytes, &cut, 1) && bytes_reserve(&bytes, 4 * KIB));
    bytes.size += (size_t)recv(fd, bytes.data + bytes.size, 4 * KIB, 0);
    save_seed(&bytes);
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
#define MESSAGE(number, name, ...) record_seed(MSG_##name, &(struct msg_##name){__VA_ARGS__});
#include "proto/messages/all.def"
    return 0;
}
