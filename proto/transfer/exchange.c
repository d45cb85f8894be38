/*
 * Each link has a record, which holds its traffic and lasts until the link is gone. A peer may be
 * linked again before that, and then has two records: the old one may still hold quarantined
 * memory.
 */
#include "proto/transfer/exchange.h"

#include "common/transport/tcp.h"
#include "proto/codec/extent.h"

#include <stdlib.h>

/* A link's `data` points to its record. It is NULL before `hello`, and in a replaced link. */
struct peer_link {
    struct exchange *exchange;
    struct list entry; /* in the exchange's `all_links` */
    uint64_t peer_id;
    struct traffic traffic;
    struct error direct_failure; /* for a relayed link: why dialling the worker itself failed */
};

static const struct link_events link_events;

/* ---- Records ---- */

/* Creates a record with no link, and makes it the peer's current one. NULL if memory runs out. */
static struct peer_link *create_peer_link(struct exchange *exchange, uint64_t peer_id)
{
    struct peer_link *peer = malloc(sizeof *peer);
    if (!peer || !map_put(&exchange->current_links, peer_id, peer)) {
        free(peer);
        return NULL;
    }
    *peer = (struct peer_link){.exchange = exchange, .peer_id = peer_id};
    traffic_init(&peer->traffic, &exchange->staging, &exchange->due);
    list_push_back(&exchange->all_links, &peer->entry);
    return peer;
}

static void remove_from_current(struct peer_link *peer)
{
    struct map *current = &peer->exchange->current_links;
    if (map_get(current, peer->peer_id) == peer)
        map_remove(current, peer->peer_id);
}

static void destroy_peer_link(struct peer_link *peer)
{
    remove_from_current(peer);
    list_remove(&peer->entry);
    traffic_on_gone(&peer->traffic);
    free(peer);
}

/* Returns the peer's current record, or NULL if it has none or its link has failed. */
static struct peer_link *find_usable(const struct exchange *exchange, uint64_t peer_id)
{
    struct peer_link *peer = map_get(&exchange->current_links, peer_id);
    return peer && peer->traffic.link->state < LINK_FAILED ? peer : NULL;
}

static void attach_link(struct peer_link *peer, struct link *link)
{
    if (peer->traffic.link)
        peer->traffic.link->data = NULL;
    peer->traffic.link = link;
    link->data = peer;
}

/* ---- Dialling ---- */

/* Returns false if memory runs out. */
static bool dial_route(struct peer_link *peer, const struct route *route)
{
    struct link *link = link_dial(peer->exchange->node, route, &link_events, peer->exchange);
    if (!link)
        return false;
    attach_link(peer, link);
    return true;
}

static struct peer_link *find_or_dial(struct exchange *exchange, struct peer_contact contact,
                                      struct error *err)
{
    struct peer_link *peer = find_usable(exchange, contact.id);
    if (peer)
        return peer;
    if (!*contact.address) {
        error_set(err, TREADLE_UNREACHABLE, "the client has disconnected");
        return NULL;
    }
    struct route route = {.worker = contact.id};
    if (!address_parse(contact.address, &route.address, err))
        return NULL;

    peer = create_peer_link(exchange, contact.id);
    if (peer && dial_route(peer, &route))
        return peer;
    if (peer)
        destroy_peer_link(peer);
    (void)fail_memory(err);
    return NULL;
}

/* After a link has gone down, dials through the relay if that may help. Returns whether it did. */
static bool try_relay(struct peer_link *peer, const struct error *cause)
{
    const struct link *link = peer->traffic.link;
    const union address *relay = peer->exchange->relay;
    if (!relay || link->is_relayed)
        return false;
    bool direct_path_may_work =
        link->is_authenticated || cause->status == TREADLE_CANCELLED || link_was_suspended(link);
    if (direct_path_may_work)
        return false;

    peer->direct_failure = *cause;
    struct route route = {.address = *relay, .worker = peer->peer_id, .is_relayed = true};
    return dial_route(peer, &route);
}

/* ---- Listening ---- */

static bool on_hello(struct link *link, const struct msg_hello *hello, struct msg_welcome *welcome,
                     struct error *err)
{
    (void)welcome;
    struct exchange *exchange = link->owner;
    const struct node *node = exchange->node;
    if (hello->target != node->id || hello->epoch != node->epoch)
        return fail(err, TREADLE_UNREACHABLE, "another worker has that address now");

    struct peer_link *old = find_usable(exchange, hello->id);
    if (old) {
        /* When two workers dial each other at once, the link that the lower id dialled is kept. */
        error_set(err, TREADLE_UNREACHABLE, "the two ends have another link");
        if (old->traffic.link->is_dialer && node->id < hello->id)
            return false;
        link_close(old->traffic.link, err);
    }

    struct peer_link *peer = create_peer_link(exchange, hello->id);
    if (!peer)
        return fail_memory(err);
    attach_link(peer, link);
    return true;
}

static void on_connection(uv_stream_t *server, int code)
{
    struct exchange *exchange = CONTAINER_OF(server, struct exchange, server);
    if (code == 0)
        link_accept(exchange->node, server, &link_events, exchange);
}

bool exchange_listen(struct exchange *exchange, union address *address, struct error *err)
{
    exchange->is_listening = true; /* the handle needs closing even if listening fails */
    return tcp_listen(exchange->node->loop, &exchange->server, address, on_connection, err);
}

void exchange_stop_listening(struct exchange *exchange)
{
    if (exchange->is_listening)
        uv_close((uv_handle_t *)&exchange->server, NULL);
    exchange->is_listening = false;
}

/* ---- A link's events ---- */

static void on_up(struct link *link)
{
    struct peer_link *peer = link->data;
    traffic_mark_due(&peer->traffic);
    if (link->is_dialer)
        peer->exchange->events->linked(peer->exchange, peer->peer_id, link);
}

static void on_fetch(struct peer_link *peer, const struct msg_fetch *fetch)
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
    struct peer_link *peer = context;
    const struct exchange_events *events = peer->exchange->events;
    if (message->type == MSG_fetch && message->fetch.size > 0)
        on_fetch(peer, &message->fetch);
    else if (message->type == MSG_fetch_refused)
        traffic_on_refused(&peer->traffic, &message->fetch_refused);
    else if (message->type == MSG_offer && events->offered)
        events->offered(peer->exchange, peer->peer_id, &message->offer);
    else
        return message_unexpected(message, err);
    return true;
}

static bool on_frame(struct link *link, struct span frame, struct error *err)
{
    struct peer_link *peer = link->data;
    return message_each(&peer->exchange->decoder, frame, on_message, peer, err);
}

static struct chunk *on_chunk(struct link *link, const struct chunk_header *header)
{
    struct peer_link *peer = link->data;
    return traffic_on_chunk(&peer->traffic, header);
}

/* Turns the cause of a link's end into the error that its transfers get. */
static struct error describe_failure(const struct peer_link *peer, const struct error *cause)
{
    const struct link *link = peer->traffic.link;
    struct error failure = *cause;

    /* A peer that has left counts as unreachable, since its buffers may be found elsewhere. */
    if (cause->status == TREADLE_CANCELLED || cause->status == TREADLE_LOST)
        failure.status = TREADLE_UNREACHABLE;
    if (link->is_relayed && !link->is_authenticated)
        error_add_context(&failure, "%s, and through the scheduler", peer->direct_failure.message);
    else
        error_add_context(&failure, "%s", link->peer_name);
    return failure;
}

static void on_down(struct link *link, const struct error *cause)
{
    struct exchange *exchange = link->owner;
    struct peer_link *peer = link->data;
    if (cause->status == TREADLE_DENIED || cause->status == TREADLE_PROTOCOL)
        log_warning(exchange->node->log, "dropped %s: %s", link->peer_name, cause->message);
    if (!peer || try_relay(peer, cause))
        return;

    struct error failure = describe_failure(peer, cause);
    remove_from_current(peer);
    traffic_on_down(&peer->traffic, &failure);
    if (exchange->events->unlinked)
        exchange->events->unlinked(exchange, peer->peer_id, &failure);
}

static void on_unmapped(struct link *link)
{
    struct exchange *exchange = link->owner;
    if (exchange->events->unmapped)
        exchange->events->unmapped(exchange);
}

static void on_gone(struct link *link)
{
    struct peer_link *peer = link->data;
    if (!peer)
        return;
    destroy_peer_link(peer);
    on_unmapped(link);
}

static const struct link_events link_events = {
    .hello = on_hello,
    .up = on_up,
    .frame = on_frame,
    .chunk = on_chunk,
    .unmapped = on_unmapped,
    .down = on_down,
    .gone = on_gone,
};

/* ---- The owner's calls ---- */

void exchange_init(struct exchange *exchange, struct node *node,
                   const struct exchange_events *events, const union address *relay)
{
    *exchange = (struct exchange){.node = node, .events = events, .relay = relay};
    list_init(&exchange->all_links);
    list_init(&exchange->due);
    staging_init(&exchange->staging);
}

void exchange_free(struct exchange *exchange)
{
    map_free(&exchange->current_links);
    decoder_free(&exchange->decoder);
    staging_free(&exchange->staging);
}

void exchange_fetch(struct exchange *exchange, struct peer_contact from, uint64_t buffer,
                    uint64_t offset, struct transfer *transfer)
{
    struct error err;
    struct peer_link *peer = find_or_dial(exchange, from, &err);
    if (peer) {
        traffic_fetch(&peer->traffic, transfer, buffer, offset);
    } else {
        transfer->ended(transfer, &err);
        transfer->released(transfer);
    }
}

bool exchange_offer(struct exchange *exchange, struct peer_contact to,
                    const struct msg_offer *offer, struct error *err)
{
    struct peer_link *peer = find_or_dial(exchange, to, err);
    if (!peer)
        return false;
    if (!message_encode(&peer->traffic.outbox, MSG_offer, offer))
        return fail_memory(err);
    traffic_mark_due(&peer->traffic);
    return true;
}

void exchange_flush(struct exchange *exchange)
{
    while (!list_is_empty(&exchange->due)) {
        struct traffic *traffic = list_pop(&exchange->due, struct traffic, due_entry);
        if (traffic->link->state != LINK_UP) /* it is due again if the link comes up */
            continue;
        traffic_queue_requests(traffic);
        for (struct span rest = bytes_span(&traffic->outbox); rest.size > 0;) {
            struct span messages = message_take_batch(&rest);
            link_send(traffic->link, messages, (struct span){0});
        }
        bytes_clear(&traffic->outbox);
    }
}

void exchange_recall(struct exchange *exchange, const void *base)
{
    list_each(peer, &exchange->all_links, struct peer_link, entry)
        ipc_sender_recall(peer->traffic.link, base);
}

bool exchange_is_mapped(const struct exchange *exchange, const void *base)
{
    list_each(peer, &exchange->all_links, struct peer_link, entry)
        if (ipc_sender_is_mapped(peer->traffic.link, base))
            return true;
    return false;
}

void exchange_drop_mappings(struct exchange *exchange)
{
    list_each(peer, &exchange->all_links, struct peer_link, entry) {
        ipc_sender_recall_all(peer->traffic.link);
        ipc_receiver_unmap_all(peer->traffic.link);
    }
}
