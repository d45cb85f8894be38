/*
 * Stands for proto/session and the network under it. A link delays each batch of messages at
 * random, but keeps the batches in order and loses none, unless the scheduler restarts.
 *
 * A restart loses all that is in flight. Like a real peer, a simulated one retains each batch until
 * the journal has it, and sends the retained batches again when it has reconnected.
 *
 * This model checks nothing, but it records in the world when a peer's absence excuses a loss.
 */
#include "tests/simulator/sim_peer.h"

#include "proto/codec/extent.h"
#include "scheduler/core/core.h"
#include "tests/simulator/machine.h"
#include "tests/simulator/server.h"
#include "tests/simulator/trace.h"
#include "tests/simulator/world.h"

/* ---- The link ---- */

/* The start of every transmission. The messages, if there are any, follow it. */
struct envelope {
    uint64_t incarnation; /* of the scheduler, when the transmission was sent */
    uint64_t batch;       /* for on_batch_at_scheduler(): the batch's number */
    int event_kind;       /* for on_link_change(): the kind of scheduler_event */
    bool is_in_journal;   /* for on_reconnected(): whether the journal knows the peer */
};

/* Has `on_arrival` called for the peer, after the link's delay and after earlier transmissions. */
static void transmit(struct sim_peer *peer, enum direction direction, event_handler *on_arrival,
                     struct envelope envelope, struct span messages)
{
    struct world *world = peer->world;
    envelope.incarnation = server_incarnation(world->server);
    struct bytes data = {0};
    must(bytes_append(&data, &envelope, sizeof envelope));
    must(bytes_append(&data, messages.data, messages.size));

    uint64_t arrival = world->now + world_draw_link_delay(world);
    arrival = max_u64(arrival, peer->last_arrival[direction]);
    peer->last_arrival[direction] = arrival;
    world_schedule(world, arrival - world->now, on_arrival, peer, bytes_span(&data));
    bytes_free(&data);
}

/*
 * Takes the envelope off the front of a transmission, which leaves the messages. Returns NULL if
 * the transmission is lost, because the scheduler has restarted since it was sent.
 */
static const struct envelope *take_envelope(const struct sim_peer *peer, struct span *data)
{
    const struct envelope *envelope = data->data;
    span_skip(data, sizeof *envelope);
    return envelope->incarnation == server_incarnation(peer->world->server) ? envelope : NULL;
}

/* A real batch may end after any message, so a link with jitter sometimes takes only the first. */
static struct span take_batch(struct world *world, struct span *rest)
{
    bool is_cut_short = world->scenario->jitter > 0 && world_draw_chance(world, 100);
    if (!is_cut_short)
        return message_take_batch(rest);
    struct span batch = {rest->data, message_extent(*rest)};
    span_skip(rest, batch.size);
    return batch;
}

/* ---- From the scheduler to the peer ---- */

static void on_batch_at_peer(void *subject, struct span data)
{
    struct sim_peer *peer = subject;
    const struct envelope *envelope = take_envelope(peer, &data);
    if (!envelope || peer->is_gone)
        return;
    trace_messages(peer, "hears", data);
    peer->on_messages(peer, data);
}

void sim_peer_deliver(struct sim_peer *peer, struct bytes *outbox)
{
    struct span rest = bytes_span(outbox);
    while (rest.size > 0) {
        struct span batch = take_batch(peer->world, &rest);
        transmit(peer, TO_PEER, on_batch_at_peer, (struct envelope){0}, batch);
    }
    bytes_clear(outbox);
}

/* ---- From the peer to the scheduler ---- */

static void on_batch_at_scheduler(void *subject, struct span data)
{
    struct sim_peer *peer = subject;
    const struct envelope *envelope = take_envelope(peer, &data);
    if (!envelope || envelope->batch <= peer->last_delivered_batch)
        return;
    trace_messages(peer, "says", data);
    peer->last_delivered_batch = envelope->batch;
    struct scheduler_event event = {
        .kind = PEER_SENT, .peer = peer->id, .messages = data, .batch = envelope->batch};
    server_notify(peer->world->server, event);
}

static void transmit_batch(struct sim_peer *peer, uint64_t number, struct span batch)
{
    transmit(peer, TO_SCHEDULER, on_batch_at_scheduler, (struct envelope){.batch = number}, batch);
}

void sim_peer_send(struct sim_peer *peer, struct bytes *outbox)
{
    struct span rest = bytes_span(outbox);
    while (rest.size > 0 && !peer->is_gone) {
        struct span batch = take_batch(peer->world, &rest);
        peer->last_sent_batch++;
        if (peer->world->scenario->has_journal)
            must(vec_push(&peer->retained_batches, must_copy(batch)));
        if (peer->is_connected)
            transmit_batch(peer, peer->last_sent_batch, batch);
    }
    bytes_clear(outbox);
}

void sim_peer_flush(struct sim_peer *peer)
{
    sim_peer_send(peer, &peer->outbox);
}

static uint64_t first_retained_batch(const struct sim_peer *peer)
{
    return peer->last_sent_batch - peer->retained_batches.count + 1;
}

void sim_peer_confirm_batches(struct sim_peer *peer, uint64_t batch)
{
    struct span *retained = peer->retained_batches.items;
    uint64_t first = first_retained_batch(peer);
    size_t freed = 0;
    for (; freed < peer->retained_batches.count && first + freed <= batch; freed++)
        span_free(retained[freed]);
    if (freed == 0)
        return;
    peer->retained_batches.count -= freed;
    memmove(retained, retained + freed, peer->retained_batches.count * sizeof *retained);
}

/* ---- Joining and leaving ---- */

static struct scheduler_event arrival_event(const struct sim_peer *peer)
{
    return (struct scheduler_event){
        .kind = PEER_ARRIVED, .peer = peer->id, .role = peer->role, .name = peer->name};
}

void sim_peer_join(struct world *world, struct sim_peer *peer, enum program role, const char *name)
{
    must(vec_push(&world->peers, peer));
    peer->world = world;
    peer->id = world->peers.count;
    peer->role = role;
    peer->name = name;
    peer->is_connected = true;
    server_notify(world->server, arrival_event(peer));
}

static void on_link_change(void *subject, struct span data)
{
    struct sim_peer *peer = subject;
    const struct envelope *envelope = take_envelope(peer, &data);
    if (envelope)
        server_notify(peer->world->server,
                      (struct scheduler_event){.kind = envelope->event_kind, .peer = peer->id});
}

/* The scheduler gets the event after all that the peer has sent so far. */
static void transmit_link_change(struct sim_peer *peer, int event_kind)
{
    struct envelope envelope = {.event_kind = event_kind};
    transmit(peer, TO_SCHEDULER, on_link_change, envelope, NO_BYTES);
}

void sim_peer_leave(struct sim_peer *peer, enum departure departure)
{
    struct world *world = peer->world;
    peer->is_gone = true;

    /*
     * A peer that has gone cannot send its retained batches to a restarted scheduler. If the
     * journal lacks a client's last releases, the client will seem to want buffers that have been
     * dropped. If it lacks a worker's last reports, nobody is left to repeat them.
     */
    bool has_unsaved_reports = peer->machine && peer->retained_batches.count > 0;
    if (world->scenario->restarts > 0 && (departure == DEPARTURE_ABRUPT || has_unsaved_reports))
        world->may_lose_data = true;

    if (peer->is_connected)
        transmit_link_change(peer, departure == DEPARTURE_GRACEFUL ? PEER_LEFT : PEER_DISCONNECTED);
}

void sim_peer_finish(struct sim_peer *peer)
{
    vec_each(batch, &peer->retained_batches)
        span_free(*batch);
    vec_free(&peer->retained_batches);
    bytes_free(&peer->outbox);
    peer->finish(peer);
}

/* ---- Partitions and restarts ---- */

void sim_peer_partition(struct sim_peer *peer, uint64_t duration)
{
    if (!peer->is_connected)
        return;
    transmit_link_change(peer, PEER_DISCONNECTED);
    uint64_t healed_at = peer->last_arrival[TO_SCHEDULER] + duration;
    peer->last_arrival[TO_SCHEDULER] = healed_at;
    peer->last_arrival[TO_PEER] = max_u64(peer->last_arrival[TO_PEER], healed_at);
    transmit_link_change(peer, PEER_RECONNECTED);
}

static void on_reconnected(void *subject, struct span data)
{
    struct sim_peer *peer = subject;
    struct server *server = peer->world->server;
    const struct envelope *envelope = take_envelope(peer, &data);
    if (!envelope || peer->is_gone)
        return;

    /* The driver takes an id that the journal lacks only if the previous scheduler gave it out. */
    if (peer->may_be_refused && peer->unrecorded_restarts > 1) {
        sim_peer_leave(peer, DEPARTURE_ABRUPT);
        if (peer->on_dismissed)
            peer->on_dismissed(peer);
        return;
    }
    if (!envelope->is_in_journal) {
        struct scheduler_event arrival = arrival_event(peer);
        arrival.is_returning = true;
        if (!server_notify(server, arrival)) {
            machine_replace(peer->machine, DEPARTURE_ABRUPT); /* only a worker is ever refused */
            return;
        }
    }
    peer->is_connected = true;
    server_notify(server, (struct scheduler_event){.kind = PEER_RECONNECTED, .peer = peer->id});
    for (size_t i = 0; i < peer->retained_batches.count; i++)
        transmit_batch(peer, first_retained_batch(peer) + i, peer->retained_batches.items[i]);
    peer->on_scheduler_restart(peer, server_incarnation(server));
}

void sim_peer_schedule_reconnect(struct sim_peer *peer, const struct session_mark *mark)
{
    struct world *world = peer->world;

    /*
     * A late peer may miss a worker's grace period, though not a client's. Being that late is a
     * partition, so it happens to workers only in scenarios that have partitions.
     */
    bool may_be_late = !peer->machine || world->scenario->partitions > 0;
    bool is_late = may_be_late && world_draw_chance(world, 100);
    if (is_late || !mark) {
        world->may_repeat = true;
        if (peer->machine)
            world->may_lose_data = true;
    }

    if (peer->machine && !mark)
        peer->machine->is_unaccounted = true;

    peer->unrecorded_restarts = mark ? 0 : peer->unrecorded_restarts + 1;
    peer->is_connected = false;
    peer->last_delivered_batch = mark ? mark->batch : 0;
    peer->last_arrival[TO_SCHEDULER] = 0;
    peer->last_arrival[TO_PEER] = world->now + world_draw(world, is_late ? 9 * SECOND : SECOND);
    struct envelope envelope = {.is_in_journal = mark != NULL};
    transmit(peer, TO_PEER, on_reconnected, envelope, NO_BYTES);
}
