/*
 * The TCP stream is a series of records, each of which holds a frame or a chunk. All numbers are
 * little-endian, and the whole stream may be inside TLS.
 *
 *     frame:  "TRDF"  size (32 bits)  bytes
 *     chunk:  "TRDC"  size (32 bits)  transfer (64 bits)  offset (64 bits)  bytes
 *
 * Incoming bytes gather in an inbox until they make a whole frame or a chunk's header. The rest of
 * a chunk is then read straight into its destination. Likewise a chunk is written straight from its
 * source, unless it has to be encrypted.
 */
#include "common/transport/tcp.h"

#include "common/base/bytes.h"
#include "common/transport/socket.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum record_kind {
    RECORD_FRAME = 0x46445254, /* "TRDF" */
    RECORD_CHUNK = 0x43445254, /* "TRDC" */
};

struct record_header {
    uint32_t kind, size;
    uint64_t transfer, offset; /* a frame's header ends before these */
};

#define FRAME_HEADER_SIZE offsetof(struct record_header, transfer)
#define READ_SIZE (64 * KIB)

/*
 * The wire breaks when this much waits to be written, which bounds the memory that a peer can tie
 * up by not reading. A peer that does read is never sent so much at once.
 */
#define BACKLOG_LIMIT (4 * FRAME_LIMIT)

/* With the kernel's 90 probes, this gives a host a quarter of an hour to answer a shutdown. */
#define SHUTDOWN_KEEPALIVE_INTERVAL (10 * SECOND)

struct tcp {
    struct wire wire;
    struct loop *loop;
    uv_tcp_t socket;
    uv_connect_t connect_request;
    uv_shutdown_t shutdown_request;
    size_t backlog; /* bytes that have been copied for sending, and are not yet written */

    bool is_trusted;
    size_t untrusted_bytes; /* received before tcp_trust() */
    bool has_ended;         /* nothing more can be read */
    bool is_corrupt;        /* the stream is unusable, so input is discarded until it ends */

    struct tls *tls;         /* or NULL */
    struct bytes ciphertext; /* the space that reads go to while there is TLS */
    bool encrypts_output;    /* tcp_stop_tls() clears this a little before `tls` is destroyed */
    bool is_switching;       /* TLS has just started or stopped, so parsing must not go on */

    struct bytes inbox;       /* plaintext that has yet to be parsed */
    struct chunk *incoming;   /* the chunk that is arriving; NULL if none is, or it is discarded */
    uint64_t chunk_remaining; /* bytes of that chunk that have yet to arrive */
};

/* One call of uv_write(), with the bytes that were copied for it. */
struct write {
    uv_write_t request;
    struct chunk *chunk; /* that is done when the write is, or NULL */
    size_t size;
    char bytes[];
};

static struct tcp *tcp_of(const struct wire *wire)
{
    return CONTAINER_OF(wire, struct tcp, wire);
}

static uv_stream_t *stream_of(struct tcp *tcp)
{
    return (uv_stream_t *)&tcp->socket;
}

/* Returns -1 if the socket is not open. */
static int descriptor_of(const struct wire *wire)
{
    uv_os_fd_t fd;
    return uv_fileno((const uv_handle_t *)&tcp_of(wire)->socket, &fd) == 0 ? fd : -1;
}

static bool is_closing(const struct tcp *tcp)
{
    return uv_is_closing((const uv_handle_t *)&tcp->socket);
}

/* ---- Failures ---- */

static const char *describe_uv_error(int code)
{
    switch (code) {
    case UV_EOF:
        return "the connection was closed";
    case UV_EAGAIN:
        return "the other end has stopped reading";
    default:
        return uv_strerror(code);
    }
}

static void report_uv_error(struct tcp *tcp, int code)
{
    if (is_closing(tcp))
        return;
    struct error cause;
    error_set(&cause, code == UV_ENOMEM ? TREADLE_NO_MEMORY : TREADLE_UNREACHABLE, "%s",
              describe_uv_error(code));
    tcp->wire.events->broken(&tcp->wire, &cause);
}

static void report_corrupt(struct tcp *tcp, const struct error *cause)
{
    bool should_report = !tcp->is_corrupt && !is_closing(tcp);
    tcp->is_corrupt = true;
    if (should_report)
        tcp->wire.events->broken(&tcp->wire, cause);
}

/* ---- Sending ---- */

static void on_written(uv_write_t *request, int code)
{
    struct write *write = CONTAINER_OF(request, struct write, request);
    struct chunk *chunk = write->chunk;
    struct tcp *tcp = request->data;
    tcp->backlog -= write->size;
    if (code < 0)
        report_uv_error(tcp, code);
    free(write);
    if (chunk)
        chunk->done(chunk, code == 0);
}

/* Allocates a write of `size` bytes. If there is no room, this raises `broken` and returns NULL. */
static struct write *create_write(struct tcp *tcp, size_t size)
{
    if (tcp->backlog > BACKLOG_LIMIT) {
        report_uv_error(tcp, UV_EAGAIN);
        return NULL;
    }
    struct write *write = malloc(sizeof *write + size);
    if (!write) {
        report_uv_error(tcp, UV_ENOMEM);
        return NULL;
    }
    *write = (struct write){.request.data = tcp, .size = size};
    return write;
}

/* Sends the write's own bytes and then `tail`, which is not copied. Takes ownership of `write`. */
static void start_write(struct tcp *tcp, struct write *write, struct span tail)
{
    tcp->backlog += write->size;
    uv_buf_t buffers[] = {{write->bytes, write->size}, {(char *)tail.data, tail.size}};
    int code = uv_write(&write->request, stream_of(tcp), buffers, tail.size ? 2 : 1, on_written);
    if (code < 0)
        on_written(&write->request, code);
}

/* Moves TLS's output into a new write. Returns NULL if there is no output, or no room for it. */
static struct write *take_tls_output(struct tcp *tcp)
{
    size_t size = tls_output_size(tcp->tls);
    if (size == 0)
        return NULL;
    struct write *write = create_write(tcp, size);
    if (write)
        tls_take_output(tcp->tls, write->bytes);
    return write;
}

static void flush_tls_output(struct tcp *tcp)
{
    struct write *write = take_tls_output(tcp);
    if (write)
        start_write(tcp, write, (struct span){0});
}

/* Encrypts and frees `plain`, encrypts `tail`, and returns a write of the ciphertext, or NULL. */
static struct write *encrypt_write(struct tcp *tcp, struct write *plain, struct span tail)
{
    struct error cause;
    bool ok = tls_write(tcp->tls, (struct span){plain->bytes, plain->size}, &cause) &&
              tls_write(tcp->tls, tail, &cause);
    free(plain);
    if (!ok) {
        report_corrupt(tcp, &cause);
        return NULL;
    }
    return take_tls_output(tcp);
}

/* Returns a write that holds a copy of `parts`, or NULL if there is no room. */
static struct write *copy_to_write(struct tcp *tcp, const struct span *parts, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += parts[i].size;
    struct write *write = create_write(tcp, size);
    if (!write)
        return NULL;

    char *end = write->bytes;
    for (size_t i = 0; i < count; i++)
        if (parts[i].size > 0)
            end = mempcpy(end, parts[i].data, parts[i].size);
    return write;
}

/* Sends a copy of `parts`, and then the chunk's memory unless `chunk` is NULL. */
static void send_record(struct tcp *tcp, const struct span *parts, size_t count,
                        struct chunk *chunk)
{
    struct write *write = copy_to_write(tcp, parts, count);
    struct span tail = {0};
    if (chunk)
        tail = (struct span){chunk->region.data, chunk->region.size};
    if (write && tcp->encrypts_output) {
        write = encrypt_write(tcp, write, tail);
        tail = (struct span){0};
    }

    if (write) {
        write->chunk = chunk;
        start_write(tcp, write, tail);
    } else if (chunk) {
        chunk->done(chunk, false);
    }
}

static void send_frame(struct wire *wire, struct span head, struct span body)
{
    struct record_header header = {.kind = htole32(RECORD_FRAME),
                                   .size = htole32(head.size + body.size)};
    struct span parts[] = {{&header, FRAME_HEADER_SIZE}, head, body};
    send_record(tcp_of(wire), parts, COUNT_OF(parts), NULL);
}

static void send_chunk(struct wire *wire, struct chunk *chunk)
{
    struct record_header header = {
        .kind = htole32(RECORD_CHUNK),
        .size = htole32(chunk->header.size),
        .transfer = htole64(chunk->header.transfer),
        .offset = htole64(chunk->header.offset),
    };
    struct span parts[] = {{&header, sizeof header}};
    send_record(tcp_of(wire), parts, COUNT_OF(parts), chunk);
}

/* ---- Parsing records ---- */

/* Where the next byte of the incoming chunk belongs. */
static char *incoming_position(const struct tcp *tcp)
{
    return tcp->incoming->region.data + tcp->incoming->region.size - tcp->chunk_remaining;
}

static void end_incoming(struct tcp *tcp, bool succeeded)
{
    struct chunk *chunk = tcp->incoming;
    tcp->incoming = NULL;
    if (chunk)
        chunk->done(chunk, succeeded);
}

static void advance_incoming(struct tcp *tcp, size_t count)
{
    tcp->chunk_remaining -= count;
    if (tcp->chunk_remaining == 0)
        end_incoming(tcp, true);
}

static bool check_record(const struct tcp *tcp, uint32_t kind, uint32_t size, struct error *err)
{
    bool is_allowed = kind == RECORD_FRAME || (kind == RECORD_CHUNK && tcp->is_trusted);
    if (!is_allowed)
        return fail(err, TREADLE_PROTOCOL, "malformed frame: this is not Treadle's protocol");
    uint64_t limit = tcp->is_trusted ? FRAME_LIMIT : UNTRUSTED_FRAME_LIMIT;
    if (size == 0 || size > limit)
        return fail(err, TREADLE_PROTOCOL, "malformed frame: %u bytes, where 1 to %lu are allowed",
                    size, limit);
    return true;
}

/* Takes the bytes of the incoming chunk that are at the start of `data`, and returns how many. */
static size_t parse_chunk_bytes(struct tcp *tcp, const char *data, size_t available)
{
    size_t count = min_u64(available, tcp->chunk_remaining);
    if (tcp->incoming)
        memcpy(incoming_position(tcp), data, count);
    advance_incoming(tcp, count);
    return count;
}

/*
 * Takes a whole frame, or a chunk's header, from the start of `data`. Returns the number of bytes
 * taken, which is 0 if more must arrive first or the record is malformed.
 */
static size_t parse_record(struct tcp *tcp, const char *data, size_t available)
{
    if (available < FRAME_HEADER_SIZE)
        return 0;
    struct record_header record = {0};
    memcpy(&record, data, min_u64(available, sizeof record));
    uint32_t kind = le32toh(record.kind), size = le32toh(record.size);
    struct error cause;
    if (!check_record(tcp, kind, size, &cause)) {
        report_corrupt(tcp, &cause);
        return 0;
    }

    if (kind == RECORD_FRAME) {
        if (available < FRAME_HEADER_SIZE + size)
            return 0;
        tcp->wire.events->frame(&tcp->wire, (struct span){data + FRAME_HEADER_SIZE, size});
        return FRAME_HEADER_SIZE + size;
    }

    if (available < sizeof record)
        return 0;
    struct chunk_header header = {
        .transfer = le64toh(record.transfer), .offset = le64toh(record.offset), .size = size};
    tcp->chunk_remaining = size;
    tcp->incoming = tcp->wire.events->chunk(&tcp->wire, &header);
    return sizeof record;
}

/* Any event may close the wire or switch TLS, so this is asked again after each record. */
static bool may_parse(const struct tcp *tcp)
{
    return !tcp->is_corrupt && !tcp->is_switching && !is_closing(tcp);
}

static void parse_inbox(struct tcp *tcp)
{
    size_t parsed = 0;
    while (parsed < tcp->inbox.size && may_parse(tcp)) {
        const char *data = tcp->inbox.data + parsed;
        size_t available = tcp->inbox.size - parsed;
        size_t count = tcp->chunk_remaining > 0 ? parse_chunk_bytes(tcp, data, available)
                                                : parse_record(tcp, data, available);
        if (count == 0)
            break;
        parsed += count;
    }
    if (may_parse(tcp))
        bytes_consume(&tcp->inbox, parsed);
    else
        bytes_clear(&tcp->inbox);
}

/* ---- Reading ---- */

/* Returns the free space after `bytes`, having made room for a read. It is empty if that fails. */
static uv_buf_t reserve_read(const struct tcp *tcp, struct bytes *bytes)
{
    if (!bytes_reserve(bytes, tcp->is_trusted ? READ_SIZE : UNTRUSTED_FRAME_LIMIT))
        return (uv_buf_t){NULL, 0};
    return (uv_buf_t){bytes->data + bytes->size, bytes->capacity - bytes->size};
}

/* Returns where the next plaintext belongs: in the incoming chunk, or else in the inbox. */
static uv_buf_t reserve_plaintext(struct tcp *tcp)
{
    if (tcp->incoming)
        return (uv_buf_t){incoming_position(tcp), tcp->chunk_remaining};
    return reserve_read(tcp, &tcp->inbox);
}

/* Handles `count` bytes that have been put in the space that reserve_plaintext() returned. */
static void commit_plaintext(struct tcp *tcp, size_t count)
{
    if (tcp->incoming) {
        advance_incoming(tcp, count);
    } else {
        tcp->inbox.size += count;
        parse_inbox(tcp);
    }
}

/* Finishes what tcp_stop_tls() began. The bytes that follow the last TLS record are plaintext. */
static void leave_tls(struct tcp *tcp)
{
    struct span rest = tls_unread(tcp->tls);
    bool ok = bytes_append(&tcp->inbox, rest.data, rest.size);
    tls_destroy(tcp->tls);
    tcp->tls = NULL;
    tcp->is_switching = false;
    if (ok)
        parse_inbox(tcp);
    else
        report_uv_error(tcp, UV_ENOMEM);
}

/* Decrypts and handles one TLS record. Returns what tls_read() does. */
static ssize_t decrypt_record(struct tcp *tcp, struct error *err)
{
    ssize_t count = -1;
    uv_buf_t space = reserve_plaintext(tcp);
    if (space.base)
        count = tls_read(tcp->tls, space.base, space.len, err);
    else
        (void)fail_memory(err);

    /* TLS may have an answer for the peer: the next step of its handshake, or an alert. */
    flush_tls_output(tcp);
    if (count > 0)
        commit_plaintext(tcp, (size_t)count);
    return count;
}

static bool decrypt_records(struct tcp *tcp, struct span ciphertext, struct error *err)
{
    if (!tls_feed(tcp->tls, ciphertext))
        return fail_memory(err);
    while (may_parse(tcp)) {
        ssize_t count = decrypt_record(tcp, err);
        if (count < 0)
            return false;
        if (count == 0)
            break;
    }
    return true;
}

static void receive_ciphertext(struct tcp *tcp, struct span ciphertext)
{
    struct error cause;
    if (!decrypt_records(tcp, ciphertext, &cause))
        report_corrupt(tcp, &cause);
    else if (tcp->is_switching)
        leave_tls(tcp);
}

static void count_untrusted_bytes(struct tcp *tcp, size_t count)
{
    tcp->untrusted_bytes += count;
    if (tcp->untrusted_bytes <= UNTRUSTED_TOTAL_LIMIT)
        return;
    struct error cause;
    error_set(&cause, TREADLE_PROTOCOL, "more than %lu bytes came before the handshake had ended",
              UNTRUSTED_TOTAL_LIMIT);
    report_corrupt(tcp, &cause);
}

static void on_alloc(uv_handle_t *handle, size_t suggested_size, uv_buf_t *buffer)
{
    (void)suggested_size;
    struct tcp *tcp = handle->data;
    *buffer = tcp->tls ? reserve_read(tcp, &tcp->ciphertext) : reserve_plaintext(tcp);
}

static void on_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer)
{
    struct tcp *tcp = stream->data;
    loop_note_activity(tcp->loop);
    if (count < 0) {
        uv_read_stop(stream);
        tcp->has_ended = true;
        report_uv_error(tcp, (int)count);
        return;
    }
    if (count == 0 || tcp->is_corrupt)
        return;

    tcp->wire.has_received = true;
    tcp->is_switching = false;
    if (tcp->tls)
        receive_ciphertext(tcp, (struct span){buffer->base, (size_t)count});
    else
        commit_plaintext(tcp, (size_t)count);
    if (!tcp->is_trusted)
        count_untrusted_bytes(tcp, (size_t)count);
}

/* ---- Ending ---- */

static void on_closed(uv_handle_t *handle)
{
    struct tcp *tcp = handle->data;
    end_incoming(tcp, false);
    tcp->wire.events->closed(&tcp->wire);
    tls_destroy(tcp->tls);
    bytes_free(&tcp->ciphertext);
    bytes_free(&tcp->inbox);
    free(tcp);
}

static void close_wire(struct wire *wire)
{
    struct tcp *tcp = tcp_of(wire);
    if (is_closing(tcp))
        return;
    socket_forget(descriptor_of(wire));
    uv_close((uv_handle_t *)&tcp->socket, on_closed);
}

/*
 * A host that has vanished never shuts down its end. Keepalive breaks the connection after about as
 * long as the kernel waits for data to be acknowledged, or as soon as the host has restarted.
 */
void tcp_shut_down(struct wire *wire)
{
    struct tcp *tcp = tcp_of(wire);
    tcp_enable_keepalive(wire, SHUTDOWN_KEEPALIVE_INTERVAL);
    /* This fails only if the connection is dead, which the next read reports. */
    uv_shutdown(&tcp->shutdown_request, stream_of(tcp), NULL);
}

int tcp_detach(struct wire *wire)
{
    uv_read_stop(stream_of(tcp_of(wire)));
    return fcntl(descriptor_of(wire), F_DUPFD_CLOEXEC, 0);
}

/* ---- Connecting ---- */

static struct tcp *create_tcp(struct loop *loop, const struct wire_events *events, void *owner)
{
    static const struct wire_ops ops = {
        .send_frame = send_frame, .send_chunk = send_chunk, .close = close_wire};
    struct tcp *tcp = calloc(1, sizeof *tcp);
    if (!tcp)
        return NULL;
    tcp->wire = (struct wire){.ops = &ops, .events = events, .owner = owner};
    tcp->loop = loop;
    uv_tcp_init(&loop->uv, &tcp->socket);
    uv_tcp_nodelay(&tcp->socket, true);
    tcp->socket.data = tcp;
    return tcp;
}

/* Starts reading, or reports the failure. `code` is libuv's result of connecting or accepting. */
static void finish_connecting(struct tcp *tcp, int code)
{
    if (code == 0)
        code = uv_read_start(stream_of(tcp), on_alloc, on_read);
    if (code < 0) {
        tcp->has_ended = true;
        report_uv_error(tcp, code);
    }
}

static void on_connected(uv_connect_t *request, int code)
{
    finish_connecting(CONTAINER_OF(request, struct tcp, connect_request), code);
}

/* Returns 0, or one of libuv's errors. */
static int start_connecting(struct tcp *tcp, const union address *address)
{
    int fd = socket_open(address->any.sa_family);
    if (fd < 0)
        return uv_translate_sys_error(errno);
    int code = uv_tcp_open(&tcp->socket, fd);
    if (code != 0) {
        socket_forget(fd);
        close(fd);
        return code;
    }
    return uv_tcp_connect(&tcp->connect_request, &tcp->socket, &address->any, on_connected);
}

struct wire *tcp_dial(struct loop *loop, const union address *address,
                      const struct wire_events *events, void *owner)
{
    struct tcp *tcp = create_tcp(loop, events, owner);
    if (!tcp)
        return NULL;
    int code = start_connecting(tcp, address);
    if (code < 0)
        finish_connecting(tcp, code);
    return &tcp->wire;
}

struct wire *tcp_accept(struct loop *loop, uv_stream_t *server, const struct wire_events *events,
                        void *owner)
{
    struct tcp *tcp = create_tcp(loop, events, owner);
    if (!tcp)
        return NULL;
    finish_connecting(tcp, uv_accept(server, stream_of(tcp)));
    return &tcp->wire;
}

/* `query` is uv_tcp_getsockname() or uv_tcp_getpeername(). The address is zero if that fails. */
static union address query_address(const uv_tcp_t *socket,
                                   int (*query)(const uv_tcp_t *, struct sockaddr *, int *))
{
    union address address = {0};
    int size = sizeof address;
    query(socket, &address.any, &size);
    return address_unmapped(address);
}

bool tcp_listen(struct loop *loop, uv_tcp_t *server, union address *address,
                uv_connection_cb on_connection, struct error *err)
{
    uv_tcp_init(&loop->uv, server);
    int code = uv_tcp_bind(server, &address->any, 0);
    if (code == 0)
        code = uv_listen((uv_stream_t *)server, SOMAXCONN, on_connection);
    if (code < 0)
        return fail(err, TREADLE_SYSTEM, "cannot listen on %s: %s", address_format(address).text,
                    uv_strerror(code));
    *address = query_address(server, uv_tcp_getsockname);
    return true;
}

void tcp_trust(struct wire *wire)
{
    tcp_of(wire)->is_trusted = true;
}

union address tcp_local_address(const struct wire *wire)
{
    return query_address(&tcp_of(wire)->socket, uv_tcp_getsockname);
}

union address tcp_peer_address(const struct wire *wire)
{
    return query_address(&tcp_of(wire)->socket, uv_tcp_getpeername);
}

/* ---- Encryption ---- */

bool tcp_start_tls(struct wire *wire, const struct tls_key *key, enum tls_role role,
                   struct error *err)
{
    struct tcp *tcp = tcp_of(wire);
    tcp->is_switching = true;
    tcp->tls = tls_create(key, role, err);
    tcp->encrypts_output = tcp->tls != NULL;
    if (!tcp->tls)
        return false;
    flush_tls_output(tcp);
    return true;
}

/* The caller is inside decrypt_records(), so the stream is left for leave_tls() to destroy. */
void tcp_stop_tls(struct wire *wire)
{
    struct tcp *tcp = tcp_of(wire);
    tcp->is_switching = tcp->tls != NULL;
    tcp->encrypts_output = false;
}

bool tcp_is_encrypted(const struct wire *wire)
{
    return tcp_of(wire)->encrypts_output;
}

/* ---- Watching the peer ---- */

void tcp_enable_keepalive(struct wire *wire, uint64_t interval)
{
    socket_enable_keepalive(descriptor_of(wire), interval);
}

uint32_t tcp_segments_received(const struct wire *wire)
{
    return socket_segments_received(descriptor_of(wire));
}

bool tcp_has_backlog(const struct wire *wire)
{
    return tcp_of(wire)->backlog > 0;
}

bool tcp_has_ended(const struct wire *wire)
{
    return tcp_of(wire)->has_ended;
}
