#include "tests/simulator/world.h"

enum direction {
    UP,
    DOWN
};

/* Comes before each batch. What was on its way at a restart never arrives. */
struct envelope {
    uint64_t incarnation, batch;
};

static void transmit(struct party *party, enum direction direction, event_handler *handle,
                     uint64_t batch, struct span messages)
{
    struct world *world = party->world;
    struct bytes data = {0};
    must(bytes_append(&data, &(struct envelope){world->incarnation, batch},
                      sizeof(struct envelope)) &&
         bytes_append(&data, messages.data, messages.size));
    uint64_t *arrival = &party->arrivals[direction];
    *arrival = max_u64(*arrival, world->now + link_delay(world));
    later(world, *arrival - world->now, handle, party, bytes_span(&data));
    bytes_free(&data);
}

/* False if it was for an earlier scheduler. */
static bool unwrap(const struct party *party, struct span *data, uint64_t *batch)
{
    const struct envelope *envelope = data->data;
    *batch = envelope->batch;
    span_skip(data, sizeof *envelope);
    return envelope->incarnation == party->world->incarnation;
}

/* A batch may be cut anywhere. */
static struct span next_batch(struct world *world, struct span *rest)
{
    size_t first = message_extent(*rest);
    if (!world->scenario->jitter || !is_unlucky(world, 100))
        return message_take_batch(rest);
    struct span batch = {rest->data, first};
    span_skip(rest, first);
    return batch;
}

/* ---- Messages ---- */

static void on_received(void *subject, struct span messages)
{
    struct party *party = subject;
    uint64_t batch;
    if (!unwrap(party, &messages, &batch) || party->is_gone)
        return;
    trace(party, "hears", messages);
    party->receive(party, messages);
}

void party_hear(struct party *party, struct bytes *outbox)
{
    for (struct span rest = bytes_span(outbox); rest.size > 0;)
        transmit(party, DOWN, on_received, 0, next_batch(party->world, &rest));
    bytes_clear(outbox);
}

static void on_sent(void *subject, struct span messages)
{
    struct party *party = subject;
    uint64_t batch;
    if (!unwrap(party, &messages, &batch) || batch <= party->last_delivered)
        return;
    trace(party, "says", messages);
    party->last_delivered = batch;
    server_tell(party->world,
                (struct scheduler_event){
                    .kind = PEER_SENT, .peer = party->id, .messages = messages, .batch = batch});
}

void party_send(struct party *party, struct bytes *outbox)
{
    for (struct span rest = bytes_span(outbox); rest.size > 0 && !party->is_gone;) {
        struct span batch = next_batch(party->world, &rest);
        party->last_batch++;
        if (party->world->scenario->has_journal)
            must(vec_push(&party->undurable, must_copy(batch)));
        if (party->is_connected)
            transmit(party, UP, on_sent, party->last_batch, batch);
    }
    bytes_clear(outbox);
}

static uint64_t first_undurable(const struct party *party)
{
    return party->last_batch - party->undurable.count + 1;
}

void party_forget_up_to(struct party *party, uint64_t batch)
{
    size_t count = 0;
    while (count < party->undurable.count && first_undurable(party) + count <= batch)
        span_free(party->undurable.items[count++]);
    party->undurable.count -= count;
    if (count > 0)
        memmove(party->undurable.items, party->undurable.items + count,
                party->undurable.count * sizeof(struct span));
}

/* ---- Coming and going ---- */

/* The event's kind comes in place of a batch's number. */
static void on_link_event(void *subject, struct span data)
{
    struct party *party = subject;
    uint64_t kind;
    if (unwrap(party, &data, &kind))
        server_tell(party->world, (struct scheduler_event){(int)kind, .peer = party->id});
}

static bool arrive(struct party *party, bool is_returning)
{
    return server_tell(party->world, (struct scheduler_event){.kind = PEER_ARRIVED,
                                                              .peer = party->id,
                                                              .role = party->role,
                                                              .name = party->name,
                                                              .is_returning = is_returning});
}

void party_join(struct world *world, struct party *party, int role, const char *name)
{
    must(vec_push(&world->parties, party));
    party->world = world;
    party->id = world->parties.count;
    party->role = role;
    party->name = name;
    party->is_connected = true;
    arrive(party, false);
}

void party_leave(struct party *party, bool says_goodbye)
{
    party->is_gone = true;
    /* If the journal lacks a client's last releases, it will seem to want what has been dropped.
     * If it lacks a worker's last reports, nobody is left to repeat them. */
    bool takes_news = !says_goodbye || (party->machine && party->undurable.count > 0);
    party->world->may_lose_data |= takes_news && party->world->scenario->restarts > 0;
    if (party->is_connected)
        transmit(party, UP, on_link_event, says_goodbye ? PEER_LEFT : PEER_DISCONNECTED, NO_BYTES);
}

void party_cut_off(struct party *party, uint64_t duration)
{
    if (!party->is_connected)
        return;
    transmit(party, UP, on_link_event, PEER_DISCONNECTED, NO_BYTES);
    party->arrivals[UP] += duration;
    party->arrivals[DOWN] = max_u64(party->arrivals[DOWN], party->arrivals[UP]);
    transmit(party, UP, on_link_event, PEER_RECONNECTED, NO_BYTES);
}

static void on_back(void *subject, struct span data)
{
    struct party *party = subject;
    struct world *world = party->world;
    uint64_t is_known;
    if (!unwrap(party, &data, &is_known) || party->is_gone)
        return;
    if (!is_known && !arrive(party, true)) {
        machine_replace(party->machine, false);
        return;
    }
    party->is_connected = true;
    server_tell(world, (struct scheduler_event){.kind = PEER_RECONNECTED, .peer = party->id});
    for (size_t i = 0; i < party->undurable.count; i++)
        transmit(party, UP, on_sent, first_undurable(party) + i, party->undurable.items[i]);
    party->restarted(party, world->incarnation);
}

void party_come_back(struct party *party)
{
    struct world *world = party->world;
    bool is_known = false;
    party->last_delivered = 0;
    struct session_mark mark;
    for (size_t cursor = 0; scheduler_next_session(world->scheduler, &cursor, &mark);) {
        is_known |= mark.peer == party->id;
        party->last_delivered = mark.peer == party->id ? mark.batch : party->last_delivered;
    }
    bool is_late = (world->scenario->partitions > 0 || !party->machine) && is_unlucky(world, 100);
    world->may_lose_data |= party->machine && (is_late || !is_known);
    world->may_repeat |= is_late || !is_known;
    party->is_connected = false;
    party->arrivals[DOWN] = world->now + draw(&world->random, is_late ? 9 * SECOND : SECOND);
    party->arrivals[UP] = 0;
    transmit(party, DOWN, on_back, is_known, NO_BYTES);
}
