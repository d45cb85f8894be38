#include "proto/transfer/exchange.h"

#include "common/transport/tcp.h"

/* One link to one peer. A peer that is linked again gets a new record. */
struct peer {
    struct exchange *exchange;
    struct list node;
    uint64_t id;
    uint64_t holds_up; /* the first mark that waits for this link to be gone, or 0 */
    struct traffic traffic;
    struct error direct_failure; /* if the link is relayed */
};

static const struct link_events link_events;

static struct peer *create_peer(struct exchange *exchange, uint64_t id)
{
    struct peer *peer = malloc(sizeof *peer);
    if (!peer || !map_put(&exchange->current, id, peer)) {
        free(peer);
        return NULL;
    }
    *peer = (struct peer){.exchange = exchange, .id = id};
    traffic_init(&peer->traffic, &exchange->staging);
    list_push_back(&exchange->peers, &peer->node);
    return peer;
}

static void retire_peer(struct peer *peer)
{
    if (map_get(&peer->exchange->current, peer->id) == peer)
        map_remove(&peer->exchange->current, peer->id);
}

static void destroy_peer(struct peer *peer)
{
    retire_peer(peer);
    list_remove(&peer->node);
    traffic_on_gone(&peer->traffic);
    free(peer);
}

/* NULL if there is none that could still carry something. */
static struct peer *find_peer(const struct exchange *exchange, uint64_t id)
{
    struct peer *peer = map_get(&exchange->current, id);
    return peer && peer->traffic.link->state < LINK_FAILED ? peer : NULL;
}

static void attach(struct peer *peer, struct link *link)
{
    if (peer->traffic.link)
        peer->traffic.link->data = NULL;
    peer->traffic.link = link;
    link->data = peer;
}

/* ---- Dialling and being dialled ---- */

static bool dial(struct peer *peer, const union address *address, bool is_relayed)
{
    struct route route = {*address, peer->id, is_relayed};
    struct link *link = link_dial(peer->exchange->node, &route, &link_events, peer->exchange);
    if (link)
        attach(peer, link);
    return link != NULL;
}

static struct peer *reach(struct exchange *exchange, struct holder holder, struct error *err)
{
    struct peer *peer = find_peer(exchange, holder.id);
    if (peer)
        return peer;

    union address address;
    if (!*holder.address) {
        error_set(err, TREADLE_UNREACHABLE, "the client has disconnected");
        return NULL;
    }
    if (!address_parse(holder.address, &address, err))
        return NULL;
    peer = create_peer(exchange, holder.id);
    if (peer && dial(peer, &address, false))
        return peer;
    if (peer)
        destroy_peer(peer);
    (void)fail_memory(err);
    return NULL;
}

static bool on_greet(struct link *link, const struct msg_hello *hello, struct msg_welcome *welcome,
                     struct error *err)
{
    (void)welcome;
    struct exchange *exchange = link->owner;
    const struct node *node = exchange->node;
    if (hello->target != node->id || hello->epoch != node->epoch)
        return fail(err, TREADLE_UNREACHABLE, "another worker has that address now");

    /* When two workers dial each other at once, the lower id's link is kept. */
    struct peer *old = find_peer(exchange, hello->id);
    (void)fail(err, TREADLE_UNREACHABLE, "the two ends have another link");
    if (old && old->traffic.link->is_dialer && node->id < hello->id)
        return false;
    if (old)
        link_close(old->traffic.link, err);

    struct peer *peer = create_peer(exchange, hello->id);
    if (!peer)
        return fail_memory(err);
    attach(peer, link);
    return true;
}

static void on_connection(uv_stream_t *server, int code)
{
    struct exchange *exchange = server->data;
    if (code == 0)
        link_accept(exchange->node, server, &link_events, exchange);
}

bool exchange_listen(struct exchange *exchange, union address *address, struct error *err)
{
    bool ok = tcp_listen(exchange->node->loop, &exchange->server, address, on_connection, err);
    exchange->server.data = exchange;
    return ok;
}

void exchange_stop_listening(struct exchange *exchange)
{
    if (exchange->server.data)
        uv_close((uv_handle_t *)&exchange->server, NULL);
    exchange->server.data = NULL;
}

/* ---- A link's life ---- */

static void on_up(struct link *link)
{
    struct peer *peer = link->data;
    if (link->is_dialer)
        peer->exchange->events->linked(peer->exchange, peer->id, link);
}

static void on_fetch(struct peer *peer, const struct msg_fetch *fetch)
{
    struct error why;
    struct transfer *transfer = peer->exchange->events->serve(peer->exchange, fetch, &why);
    if (transfer)
        traffic_serve(&peer->traffic, transfer, fetch);
    else
        traffic_refuse(&peer->traffic, fetch->transfer, &why);
}

static bool on_message(void *context, const struct message *message, struct error *err)
{
    struct peer *peer = context;
    const struct exchange_events *events = peer->exchange->events;
    if (message->type == MSG_fetch && message->fetch.size > 0)
        on_fetch(peer, &message->fetch);
    else if (message->type == MSG_fetch_refused)
        traffic_on_refused(&peer->traffic, &message->fetch_refused);
    else if (message->type == MSG_offer && events->offered)
        events->offered(peer->exchange, peer->id, &message->offer);
    else
        return message_unexpected(message, err);
    return true;
}

static bool on_frame(struct link *link, struct span frame, struct error *err)
{
    struct peer *peer = link->data;
    return message_each(&peer->exchange->decoder, frame, on_message, peer, err);
}

static struct chunk *on_chunk(struct link *link, const struct chunk_header *header)
{
    return traffic_on_chunk(&((struct peer *)link->data)->traffic, header);
}

static bool try_relay(struct peer *peer, const struct error *cause)
{
    const struct link *link = peer->traffic.link;
    const struct exchange *exchange = peer->exchange;
    if (!exchange->relay || link->is_authenticated || link->is_relayed ||
        cause->status == TREADLE_CANCELLED || link_has_overslept(link))
        return false;
    peer->direct_failure = *cause;
    return dial(peer, exchange->relay, true);
}

static void on_down(struct link *link, const struct error *cause)
{
    struct exchange *exchange = link->owner;
    struct peer *peer = link->data;
    if (cause->status == TREADLE_DENIED || cause->status == TREADLE_PROTOCOL)
        log_warning(exchange->node->log, "dropped %s: %s", link->peer_name, cause->message);
    if (!peer || try_relay(peer, cause))
        return;

    /* A peer that leaves is out of reach like any other: its buffers may be found elsewhere. */
    struct error described = *cause;
    if (cause->status == TREADLE_CANCELLED || cause->status == TREADLE_LOST)
        described.status = TREADLE_UNREACHABLE;
    if (link->is_relayed && !link->is_authenticated)
        error_add_context(&described, "%s, and through the scheduler",
                          peer->direct_failure.message);
    else
        error_add_context(&described, "%s", link->peer_name);

    retire_peer(peer);
    traffic_on_down(&peer->traffic, &described);
    if (exchange->events->unlinked)
        exchange->events->unlinked(exchange, peer->id, &described);
}

static void on_gone(struct link *link)
{
    struct exchange *exchange = link->owner;
    if (!link->data)
        return;
    destroy_peer(link->data);
    if (exchange->events->gone)
        exchange->events->gone(exchange);
}

static const struct link_events link_events = {
    .greet = on_greet,
    .up = on_up,
    .frame = on_frame,
    .chunk = on_chunk,
    .down = on_down,
    .gone = on_gone,
};

/* ---- What the owner asks ---- */

void exchange_init(struct exchange *exchange, struct node *node,
                   const struct exchange_events *events, const union address *relay)
{
    *exchange = (struct exchange){.node = node, .events = events, .relay = relay};
    list_init(&exchange->peers);
    staging_init(&exchange->staging);
}

void exchange_fetch(struct exchange *exchange, struct holder from, uint64_t buffer, uint64_t offset,
                    struct transfer *transfer)
{
    struct error err;
    struct peer *peer = reach(exchange, from, &err);
    if (peer) {
        traffic_fetch(&peer->traffic, transfer, buffer, offset);
    } else {
        transfer->ended(transfer, &err);
        transfer->released(transfer);
    }
}

bool exchange_offer(struct exchange *exchange, struct holder to, const struct msg_offer *offer,
                    struct error *err)
{
    struct peer *peer = reach(exchange, to, err);
    return peer && (message_encode(&peer->traffic.outbox, MSG_offer, offer) || fail_memory(err));
}

void exchange_flush(struct exchange *exchange)
{
    list_each(peer, &exchange->peers, struct peer, node) {
        struct bytes *outbox = &peer->traffic.outbox;
        if (peer->traffic.link->state != LINK_UP)
            continue;
        traffic_ask(&peer->traffic);
        for (struct span rest = bytes_span(outbox); rest.size > 0;)
            link_send(peer->traffic.link, message_take_batch(&rest), (struct span){0});
        bytes_clear(outbox);
    }
}

uint64_t exchange_drop_mappings(struct exchange *exchange)
{
    struct error reason;
    error_set(&reason, TREADLE_UNREACHABLE, "it is giving GPU memory back");
    list_each(peer, &exchange->peers, struct peer, node)
        if (peer->traffic.has_shared_gpu_memory) {
            link_close(peer->traffic.link, &reason);
            peer->holds_up = peer->holds_up ? peer->holds_up : exchange->last_mark + 1;
        }
    return ++exchange->last_mark;
}

bool exchange_mappings_dropped(const struct exchange *exchange, uint64_t mark)
{
    list_each(peer, &exchange->peers, struct peer, node)
        if (peer->holds_up && peer->holds_up <= mark)
            return false;
    return true;
}

void exchange_free(struct exchange *exchange)
{
    map_free(&exchange->current);
    decoder_free(&exchange->decoder);
    staging_free(&exchange->staging);
}
