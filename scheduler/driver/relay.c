/*
 * Each side of a relay has one buffer. It reads into that, writes the bytes to the other side, and
 * reads again only once they have been written. So a slow receiver holds the sender back, and a
 * relay's memory is fixed.
 */
#include "scheduler/driver/relay.h"

#include "common/base/must.h"

#include <unistd.h>

struct side {
    uv_tcp_t socket;
    uv_write_t write; /* of `buffer`, to the other side's socket */
    struct relay *relay;
    struct side *other;
    char buffer[256 * KIB];
};

struct relay {
    struct list entry;       /* in the owner's list, until the relay starts to close */
    uv_connect_t connecting; /* to the worker */
    struct side client, worker;
    int open_sides; /* whose sockets have not finished closing */
};

static void start_reading(struct side *side);

static void on_closed(uv_handle_t *handle)
{
    struct relay *relay = CONTAINER_OF(handle, struct side, socket)->relay;
    relay->open_sides--;
    if (relay->open_sides == 0)
        free(relay);
}

/* Does nothing if the relay is closing already. */
static void close_relay(struct relay *relay)
{
    if (list_is_empty(&relay->entry))
        return;
    list_remove(&relay->entry);
    uv_close((uv_handle_t *)&relay->client.socket, on_closed);
    uv_close((uv_handle_t *)&relay->worker.socket, on_closed);
}

static void on_written(uv_write_t *request, int code)
{
    struct side *side = CONTAINER_OF(request, struct side, write);
    if (code < 0)
        close_relay(side->relay);
    else
        start_reading(side);
}

static void on_alloc(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    struct side *side = CONTAINER_OF(handle, struct side, socket);
    *buffer = (uv_buf_t){side->buffer, sizeof side->buffer};
}

static void on_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer)
{
    struct side *side = CONTAINER_OF(stream, struct side, socket);
    if (count == 0)
        return;
    uv_read_stop(stream);
    if (count < 0) {
        close_relay(side->relay);
        return;
    }
    uv_buf_t received = {buffer->base, (size_t)count};
    if (uv_write(&side->write, (uv_stream_t *)&side->other->socket, &received, 1, on_written) < 0)
        close_relay(side->relay);
}

static void start_reading(struct side *side)
{
    if (uv_read_start((uv_stream_t *)&side->socket, on_alloc, on_read) < 0)
        close_relay(side->relay);
}

static void on_connected(uv_connect_t *request, int code)
{
    struct relay *relay = CONTAINER_OF(request, struct relay, connecting);
    if (code < 0) {
        close_relay(relay);
        return;
    }
    start_reading(&relay->worker);
    start_reading(&relay->client);
}

static void init_side(struct loop *loop, struct relay *relay, struct side *side, struct side *other)
{
    uv_tcp_init(&loop->uv, &side->socket);
    uv_tcp_nodelay(&side->socket, true);
    side->relay = relay;
    side->other = other;
    relay->open_sides++;
}

void relay_start(struct loop *loop, struct list *relays, int client_socket,
                 const union address *worker)
{
    struct relay *relay = NEW(struct relay);
    list_push_back(relays, &relay->entry);
    init_side(loop, relay, &relay->client, &relay->worker);
    init_side(loop, relay, &relay->worker, &relay->client);

    if (uv_tcp_open(&relay->client.socket, client_socket) < 0) {
        close(client_socket);
        close_relay(relay);
        return;
    }
    if (uv_tcp_connect(&relay->connecting, &relay->worker.socket, &worker->any, on_connected) < 0)
        close_relay(relay);
}

void relay_close_all(struct list *relays)
{
    list_each(relay, relays, struct relay, entry)
        close_relay(relay);
}
