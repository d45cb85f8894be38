/*
 * The stream is a series of records. Each starts with a kind and a size, both 32-bit little-endian.
 * A frame's bytes follow. A chunk has its transfer and offset, both 64-bit, before its bytes.
 * All of that may be inside TLS.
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

struct record {
    uint32_t kind, size;
    uint64_t transfer, offset; /* of a chunk only */
};

#define FRAME_HEADER_SIZE offsetof(struct record, transfer)
#define READ_SIZE (64 * KIB)

/* What a peer that has stopped reading may cost. One that reads is never sent so much at once. */
#define BACKLOG_LIMIT (4 * FRAME_LIMIT)

struct tcp {
    struct wire wire;
    struct loop *loop;
    uv_tcp_t socket;
    uv_connect_t connecting;
    uv_shutdown_t shutting_down;
    bool trusted, ended;
    bool garbled;   /* what arrives is thrown away, while we wait for the end */
    size_t backlog; /* bytes that have been copied, and not yet written */
    size_t strangers_bytes;
    uint32_t segments_received; /* when last asked */
    struct tls *tls;            /* or NULL */
    bool is_sealing;            /* what it sends, which stops a little before `tls` goes */
    bool is_switching;          /* to or from TLS, so the rest of this read is not for the inbox */
    struct bytes sealed, inbox;
    struct chunk *arriving; /* NULL while one is being discarded */
    uint64_t unread;        /* of the chunk that is arriving */
};

struct write {
    uv_write_t request;
    struct chunk *chunk; /* or NULL */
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

/* -1 if it has none. */
static int descriptor_of(const struct wire *wire)
{
    uv_os_fd_t fd;
    return uv_fileno((const uv_handle_t *)&tcp_of(wire)->socket, &fd) == 0 ? fd : -1;
}

static bool is_closing(const struct tcp *tcp)
{
    return uv_is_closing((const uv_handle_t *)&tcp->socket);
}

static void report(struct tcp *tcp, int code)
{
    struct error cause;
    error_set(&cause, code == UV_ENOMEM ? TREADLE_NO_MEMORY : TREADLE_UNREACHABLE, "%s",
              code == UV_EOF      ? "the connection was closed"
              : code == UV_EAGAIN ? "the other end has stopped reading"
                                  : uv_strerror(code));
    if (!is_closing(tcp))
        tcp->wire.events->broken(&tcp->wire, &cause);
}

static void refuse_stream(struct tcp *tcp, const struct error *cause)
{
    bool is_news = !tcp->garbled && !is_closing(tcp);
    tcp->garbled = true;
    if (is_news)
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
        report(tcp, code);
    free(write);
    if (chunk)
        chunk->done(chunk, code == 0);
}

/* NULL, once that has been reported, if there is no room for `size` more bytes. */
static struct write *create_write(struct tcp *tcp, size_t size)
{
    bool is_clogged = tcp->backlog > BACKLOG_LIMIT;
    struct write *write = is_clogged ? NULL : malloc(sizeof *write + size);
    if (write)
        *write = (struct write){.request.data = tcp, .size = size};
    else
        report(tcp, is_clogged ? UV_EAGAIN : UV_ENOMEM);
    return write;
}

/* Sends the write's bytes and then `tail`. Takes `write`, which may be NULL, and `chunk`. */
static void start_write(struct tcp *tcp, struct write *write, struct span tail, struct chunk *chunk)
{
    if (!write) {
        if (chunk)
            chunk->done(chunk, false);
        return;
    }
    write->chunk = chunk;
    tcp->backlog += write->size;
    uv_buf_t buffers[] = {{write->bytes, write->size}, {(char *)tail.data, tail.size}};
    int code = uv_write(&write->request, stream_of(tcp), buffers, tail.size ? 2 : 1, on_written);
    if (code < 0)
        on_written(&write->request, code);
}

static struct write *collect_sealed(struct tcp *tcp)
{
    struct write *write = create_write(tcp, tls_output_size(tcp->tls));
    if (write)
        tls_take_output(tcp->tls, write->bytes);
    return write;
}

static void send_sealed(struct tcp *tcp)
{
    if (tls_output_size(tcp->tls) > 0)
        start_write(tcp, collect_sealed(tcp), (struct span){0}, NULL);
}

/* Replaces a write, and the tail that was to follow it, by their sealed form. */
static struct write *seal(struct tcp *tcp, struct write *plain, struct span tail)
{
    struct error cause;
    bool ok = tls_write(tcp->tls, (struct span){plain->bytes, plain->size}, &cause) &&
              tls_write(tcp->tls, tail, &cause);
    free(plain);
    if (!ok)
        refuse_stream(tcp, &cause);
    return ok && tls_output_size(tcp->tls) > 0 ? collect_sealed(tcp) : NULL;
}

/* Sends a copy of `parts`, and then the chunk's memory if there is a chunk. */
static void send_record(struct tcp *tcp, const struct span *parts, size_t count,
                        struct chunk *chunk)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += parts[i].size;
    struct write *write = create_write(tcp, size);
    for (size_t i = 0, at = 0; write && i < count; at += parts[i++].size)
        if (parts[i].size > 0)
            memcpy(write->bytes + at, parts[i].data, parts[i].size);

    struct span tail = {chunk ? chunk->region.data : NULL, chunk ? chunk->region.size : 0};
    if (write && tcp->is_sealing)
        start_write(tcp, seal(tcp, write, tail), (struct span){0}, chunk);
    else
        start_write(tcp, write, tail, chunk);
}

static void send_frame(struct wire *wire, struct span head, struct span body)
{
    struct record record = {.kind = htole32(RECORD_FRAME), .size = htole32(head.size + body.size)};
    struct span parts[] = {{&record, FRAME_HEADER_SIZE}, head, body};
    send_record(tcp_of(wire), parts, COUNT_OF(parts), NULL);
}

static void send_chunk(struct wire *wire, struct chunk *chunk)
{
    struct record record = {htole32(RECORD_CHUNK), htole32(chunk->header.size),
                            htole64(chunk->header.transfer), htole64(chunk->header.offset)};
    send_record(tcp_of(wire), &(struct span){&record, sizeof record}, 1, chunk);
}

/* ---- Receiving ---- */

static char *arrival_point(const struct tcp *tcp)
{
    return tcp->arriving->region.data + tcp->arriving->region.size - tcp->unread;
}

static void end_arrival(struct tcp *tcp, bool succeeded)
{
    struct chunk *chunk = tcp->arriving;
    tcp->arriving = NULL;
    if (chunk)
        chunk->done(chunk, succeeded);
}

static void advance_arrival(struct tcp *tcp, size_t count)
{
    tcp->unread -= count;
    if (tcp->unread == 0)
        end_arrival(tcp, true);
}

static bool check_record(const struct tcp *tcp, uint32_t kind, uint32_t size, struct error *err)
{
    uint64_t limit = tcp->trusted ? FRAME_LIMIT : STRANGER_FRAME_LIMIT;
    if (kind != RECORD_FRAME && !(kind == RECORD_CHUNK && tcp->trusted))
        return fail(err, TREADLE_PROTOCOL, "malformed frame: this is not Treadle's protocol");
    if (size == 0 || size > limit)
        return fail(err, TREADLE_PROTOCOL, "malformed frame: %u bytes, where 1 to %lu are allowed",
                    size, limit);
    return true;
}

/* Handles the start of `data`. Returns how much that was, or 0 if more must arrive first. */
static size_t take_record(struct tcp *tcp, const char *data, size_t available)
{
    if (tcp->unread > 0) {
        size_t count = min_u64(available, tcp->unread);
        if (tcp->arriving)
            memcpy(arrival_point(tcp), data, count);
        advance_arrival(tcp, count);
        return count;
    }
    if (available < FRAME_HEADER_SIZE)
        return 0;

    struct record record = {0};
    memcpy(&record, data, min_u64(available, sizeof record));
    uint32_t size = le32toh(record.size);
    struct error cause;
    if (!check_record(tcp, le32toh(record.kind), size, &cause)) {
        refuse_stream(tcp, &cause);
        return 0;
    }

    if (le32toh(record.kind) == RECORD_FRAME) {
        if (available < FRAME_HEADER_SIZE + size)
            return 0;
        tcp->wire.events->frame(&tcp->wire, (struct span){data + FRAME_HEADER_SIZE, size});
        return FRAME_HEADER_SIZE + size;
    }
    if (available < sizeof record)
        return 0;
    struct chunk_header header = {le64toh(record.transfer), le64toh(record.offset), size, false};
    tcp->unread = size;
    tcp->arriving = tcp->wire.events->chunk(&tcp->wire, &header);
    return sizeof record;
}

static bool is_listening(const struct tcp *tcp)
{
    return !tcp->garbled && !tcp->is_switching && !is_closing(tcp);
}

static void take_records(struct tcp *tcp)
{
    size_t taken = 0;
    while (taken < tcp->inbox.size && is_listening(tcp)) {
        size_t count = take_record(tcp, tcp->inbox.data + taken, tcp->inbox.size - taken);
        if (count == 0)
            break;
        taken += count;
    }
    bytes_consume(&tcp->inbox, is_listening(tcp) ? taken : tcp->inbox.size);
}

/* Once a chunk's header has been seen, the rest of it is read in place. */
static uv_buf_t find_room(struct tcp *tcp)
{
    struct bytes *inbox = &tcp->inbox;
    if (tcp->arriving)
        return (uv_buf_t){arrival_point(tcp), tcp->unread};
    if (bytes_reserve(inbox, tcp->trusted ? READ_SIZE : STRANGER_FRAME_LIMIT))
        return (uv_buf_t){inbox->data + inbox->size, inbox->capacity - inbox->size};
    return (uv_buf_t){NULL, 0};
}

/* `count` bytes have been put where find_room() said. */
static void take_plain(struct tcp *tcp, size_t count)
{
    if (tcp->arriving) {
        advance_arrival(tcp, count);
    } else {
        tcp->inbox.size += count;
        take_records(tcp);
    }
}

/* What came after the last record of TLS is in the clear. */
static void leave_tls(struct tcp *tcp)
{
    struct span rest = tls_unread(tcp->tls);
    bool ok = bytes_append(&tcp->inbox, rest.data, rest.size);
    tls_destroy(tcp->tls);
    tcp->tls = NULL;
    tcp->is_switching = false;
    if (ok)
        take_records(tcp);
    else
        report(tcp, UV_ENOMEM);
}

static void unseal(struct tcp *tcp, struct span sealed)
{
    struct error cause;
    ssize_t count = tls_feed(tcp->tls, sealed) || fail_memory(&cause) ? 1 : -1;
    while (count > 0 && is_listening(tcp)) {
        uv_buf_t room = find_room(tcp);
        count =
            room.base || fail_memory(&cause) ? tls_read(tcp->tls, room.base, room.len, &cause) : -1;
        send_sealed(tcp);
        if (count > 0)
            take_plain(tcp, (size_t)count);
    }
    if (count < 0)
        refuse_stream(tcp, &cause);
    else if (tcp->is_switching)
        leave_tls(tcp);
}

static void on_alloc(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    struct tcp *tcp = handle->data;
    struct bytes *sealed = &tcp->sealed;
    if (!tcp->tls)
        *buffer = find_room(tcp);
    else if (bytes_reserve(sealed, tcp->trusted ? READ_SIZE : STRANGER_FRAME_LIMIT))
        *buffer = (uv_buf_t){sealed->data, sealed->capacity};
    else
        *buffer = (uv_buf_t){NULL, 0};
}

static void charge_stranger(struct tcp *tcp, size_t count)
{
    tcp->strangers_bytes += count;
    if (tcp->strangers_bytes <= STRANGER_TOTAL_LIMIT)
        return;
    struct error cause;
    error_set(&cause, TREADLE_PROTOCOL, "more than %lu bytes came before the handshake had ended",
              STRANGER_TOTAL_LIMIT);
    refuse_stream(tcp, &cause);
}

static void on_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer)
{
    struct tcp *tcp = stream->data;
    loop_touch(tcp->loop);
    if (count < 0) {
        uv_read_stop(stream);
        tcp->ended = true;
        report(tcp, (int)count);
    }
    if (count <= 0 || tcp->garbled)
        return;

    tcp->wire.has_heard = true;
    tcp->is_switching = false;
    if (tcp->tls)
        unseal(tcp, (struct span){buffer->base, (size_t)count});
    else
        take_plain(tcp, (size_t)count);
    if (!tcp->trusted)
        charge_stranger(tcp, (size_t)count);
}

/* ---- Opening and closing ---- */

static void on_closed(uv_handle_t *handle)
{
    struct tcp *tcp = handle->data;
    end_arrival(tcp, false);
    tcp->wire.events->closed(&tcp->wire);
    tls_destroy(tcp->tls);
    bytes_free(&tcp->sealed);
    bytes_free(&tcp->inbox);
    free(tcp);
}

static void close_tcp(struct wire *wire)
{
    if (is_closing(tcp_of(wire)))
        return;
    socket_forget(descriptor_of(wire));
    uv_close((uv_handle_t *)&tcp_of(wire)->socket, on_closed);
}

static struct tcp *create(struct loop *loop, const struct wire_events *events, void *owner)
{
    static const struct wire_ops ops = {send_frame, send_chunk, close_tcp};
    struct tcp *tcp = calloc(1, sizeof *tcp);
    if (!tcp)
        return NULL;
    tcp->wire = (struct wire){&ops, events, owner};
    tcp->loop = loop;
    uv_tcp_init(&loop->uv, &tcp->socket);
    uv_tcp_nodelay(&tcp->socket, true);
    tcp->socket.data = tcp;
    return tcp;
}

static void start_reading(struct tcp *tcp, int code)
{
    if (code == 0)
        code = uv_read_start(stream_of(tcp), on_alloc, on_read);
    if (code < 0) {
        tcp->ended = true;
        report(tcp, code);
    }
}

static void on_connected(uv_connect_t *request, int code)
{
    start_reading(CONTAINER_OF(request, struct tcp, connecting), code);
}

static int start_connecting(struct tcp *tcp, const union address *address)
{
    int fd = socket_open(address->any.sa_family);
    if (fd < 0)
        return uv_translate_sys_error(errno);
    int code = uv_tcp_open(&tcp->socket, fd);
    if (code == 0)
        return uv_tcp_connect(&tcp->connecting, &tcp->socket, &address->any, on_connected);
    socket_forget(fd);
    close(fd);
    return code;
}

struct wire *tcp_dial(struct loop *loop, const union address *address,
                      const struct wire_events *events, void *owner)
{
    struct tcp *tcp = create(loop, events, owner);
    if (!tcp)
        return NULL;
    int code = start_connecting(tcp, address);
    if (code < 0)
        start_reading(tcp, code);
    return &tcp->wire;
}

struct wire *tcp_accept(struct loop *loop, uv_stream_t *server, const struct wire_events *events,
                        void *owner)
{
    struct tcp *tcp = create(loop, events, owner);
    if (!tcp)
        return NULL;
    start_reading(tcp, uv_accept(server, stream_of(tcp)));
    return &tcp->wire;
}

static union address name_of(const uv_tcp_t *socket,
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
    *address = name_of(server, uv_tcp_getsockname);
    return true;
}

void tcp_trust(struct wire *wire)
{
    tcp_of(wire)->trusted = true;
}

bool tcp_start_tls(struct wire *wire, const struct tls_key *key, bool is_dialer, struct error *err)
{
    struct tcp *tcp = tcp_of(wire);
    tcp->is_switching = true;
    tcp->tls = tls_create(key, is_dialer, err);
    tcp->is_sealing = tcp->tls != NULL;
    if (tcp->tls)
        send_sealed(tcp);
    return tcp->tls != NULL;
}

void tcp_stop_tls(struct wire *wire)
{
    tcp_of(wire)->is_switching = tcp_of(wire)->tls != NULL;
    tcp_of(wire)->is_sealing = false;
}

bool tcp_is_encrypted(const struct wire *wire)
{
    return tcp_of(wire)->is_sealing;
}

void tcp_keep_probing(struct wire *wire, uint64_t interval)
{
    socket_keep_probing(descriptor_of(wire), interval);
}

bool tcp_host_has_spoken(struct wire *wire)
{
    uint32_t before = tcp_of(wire)->segments_received;
    tcp_of(wire)->segments_received = socket_segments_received(descriptor_of(wire));
    return tcp_of(wire)->segments_received != before;
}

bool tcp_has_backlog(const struct wire *wire)
{
    return tcp_of(wire)->backlog > 0;
}

/*
 * A host that has vanished never shuts its end. It is given up after a quarter of an hour, as for
 * data that it does not acknowledge, or as soon as it has restarted.
 */
void tcp_shut_down(struct wire *wire)
{
    tcp_keep_probing(wire, 10 * SECOND);
    /* If this fails the connection is dead, and reading will say so. */
    uv_shutdown(&tcp_of(wire)->shutting_down, stream_of(tcp_of(wire)), NULL);
}

bool tcp_has_ended(const struct wire *wire)
{
    return tcp_of(wire)->ended;
}

union address tcp_local_address(const struct wire *wire)
{
    return name_of(&tcp_of(wire)->socket, uv_tcp_getsockname);
}

union address tcp_peer_address(const struct wire *wire)
{
    return name_of(&tcp_of(wire)->socket, uv_tcp_getpeername);
}

int tcp_detach(struct wire *wire)
{
    uv_read_stop(stream_of(tcp_of(wire)));
    return fcntl(descriptor_of(wire), F_DUPFD_CLOEXEC, 0);
}
