/*
 * Models transfers between peers, and moves within a worker. Both take time. The destination gets a
 * unique tag at the start, and both ends are checked again at the end. So the simulator notices if
 * a core has reused either range in between.
 */
#include "tests/simulator/transfers.h"

#include "tests/simulator/contents.h"
#include "tests/simulator/machine.h"
#include "tests/simulator/sim_peer.h"
#include "tests/simulator/world.h"

struct transfer {
    struct fetch fetch;
    struct machine *from; /* NULL if the holder is a client */
    struct pin *source;   /* the holder's pin; NULL for a client, or if the holder has refused */
    uint64_t tag;         /* what the destination holds until the transfer has succeeded */
    bool has_failed;
};

static const struct error broken_link = {TREADLE_UNREACHABLE, "the link broke"};
static const struct error full_disk = {TREADLE_SYSTEM, "the disk is full"};
static const struct error bad_checksum = {TREADLE_LOST, "the checksum is wrong"};

static uint64_t duration_for(struct world *world, uint64_t size)
{
    return world_draw_link_delay(world) +
           (uint64_t)((double)size / world->scenario->bytes_per_nanosecond);
}

/* ---- Between peers ---- */

static const struct sim_peer *holder_of(const struct fetch *fetch)
{
    return world_peer(fetch->world, fetch->from);
}

static void notify_ends(const struct transfer *transfer, enum worker_event_kind kind)
{
    const struct error *failure = transfer->has_failed ? &broken_link : NULL;
    if (transfer->source)
        machine_notify(
            transfer->from,
            (struct worker_event){.kind = kind, .pin = transfer->source, .failure = failure});
    if (transfer->fetch.to)
        machine_notify(
            transfer->fetch.to,
            (struct worker_event){.kind = kind, .pin = transfer->fetch.pin, .failure = failure});
}

static void check_ends(const struct transfer *transfer)
{
    if (transfer->source)
        machine_check(transfer->from, transfer->source->whole, transfer->fetch.buffer, "a sender");
    if (transfer->fetch.to)
        machine_check(transfer->fetch.to, transfer->fetch.pin->whole, transfer->tag, "a receiver");
}

/* The peer of a broken link may have gone on reading and writing up to this point. */
static void on_quarantine_end(void *subject, struct span data)
{
    (void)subject;
    const struct transfer *transfer = data.data;
    check_ends(transfer);
    notify_ends(transfer, TRANSFER_RELEASED);
}

static void on_transfer_end(void *subject, struct span data)
{
    struct world *world = subject;
    struct transfer transfer = *(const struct transfer *)data.data;
    struct fetch *fetch = &transfer.fetch;
    check_ends(&transfer);
    if (holder_of(fetch)->is_gone)
        transfer.has_failed = true;
    if (fetch->to && !transfer.has_failed) {
        machine_write(fetch->to, fetch->pin->whole, fetch->buffer);
        if (transfer.from)
            world->summary.moved_bytes += fetch->size;
    }
    notify_ends(&transfer, TRANSFER_ENDED);
    if (transfer.has_failed)
        world_schedule(world, 4 * world_draw_link_delay(world), on_quarantine_end, NULL,
                       BYTES_OF(transfer));
    else
        notify_ends(&transfer, TRANSFER_RELEASED);
    if (fetch->done)
        fetch->done(fetch->context, fetch->buffer, !transfer.has_failed);
}

static void start_serving(struct world *world, struct transfer *transfer)
{
    struct error err;
    struct msg_fetch request = {.buffer = transfer->fetch.buffer, .size = transfer->fetch.size};
    transfer->source = worker_serve(transfer->from->core, &request, &err);
    transfer->from->served++;
    world->summary.most_served = max_u64(world->summary.most_served, transfer->from->served);
    if (!transfer->source) {
        transfer->has_failed = true;
        return;
    }

    transfer->has_failed = world_draw_chance(world, world->scenario->transfer_failures);

    bool is_on_disk = transfer->source->whole.tier == ON_DISK;
    if (is_on_disk && world_draw_chance(world, world->scenario->read_failures)) {
        machine_notify(transfer->from, (struct worker_event){.kind = PIN_UNREADABLE,
                                                             .pin = transfer->source,
                                                             .failure = &bad_checksum});
        transfer->has_failed = true;
    }
}

static void on_request_arrived(void *subject, struct span data)
{
    struct world *world = subject;
    struct transfer transfer = *(const struct transfer *)data.data;
    const struct sim_peer *holder = holder_of(&transfer.fetch);
    transfer.from = holder->machine;
    transfer.has_failed = holder->is_gone;
    if (transfer.from && !holder->is_gone)
        start_serving(world, &transfer);
    check_ends(&transfer);
    uint64_t size = transfer.has_failed ? 0 : transfer.fetch.size;
    world_schedule(world, duration_for(world, size), on_transfer_end, world, BYTES_OF(transfer));
}

void transfers_start_fetch(struct fetch fetch)
{
    struct transfer transfer = {.fetch = fetch, .tag = machine_make_unfinished_tag(fetch.world)};
    EXPECT(fetch.world, fetch.from > 0, "nobody is named as the holder of %lx", fetch.buffer);
    if (fetch.to)
        machine_write(fetch.to, fetch.pin->whole, transfer.tag);
    world_schedule(fetch.world, world_draw_link_delay(fetch.world), on_request_arrived, fetch.world,
                   BYTES_OF(transfer));
}

/* ---- Within a worker ---- */

struct running_move {
    struct move *move;
    uint64_t source_tag; /* what the source held at the start */
    uint64_t target_tag; /* what the destination holds until the end */
};

static void on_move_end(void *subject, struct span data)
{
    struct machine *machine = subject;
    struct world *world = machine->peer.world;
    const struct running_move *running = data.data;
    struct move *move = running->move;
    const struct error *failure = NULL;
    if (move->to.tier == NOWHERE) {
        machine_write(machine, move->from, 0);
    } else {
        machine_check(machine, move->from, running->source_tag, "a move's source");
        machine_check(machine, move->to, running->target_tag, "a move's target");
        if (move->to.tier == ON_DISK && world_draw_chance(world, world->scenario->write_failures))
            failure = &full_disk;
        if (move->from.tier == ON_DISK && world_draw_chance(world, world->scenario->read_failures))
            failure = &bad_checksum;
        machine_write(machine, move->to, failure ? 0 : running->source_tag);
    }
    machine_notify(machine,
                   (struct worker_event){.kind = MOVE_ENDED, .move = move, .failure = failure});
}

/* The source may hold any tag: it can be an input that a failed task has overwritten. */
void transfers_start_move(struct machine *machine, struct move *move)
{
    struct world *world = machine->peer.world;
    struct running_move running = {
        .move = move,
        .source_tag = contents_at(&machine->contents, move->from),
        .target_tag = machine_make_unfinished_tag(world),
    };
    if (move->to.tier != NOWHERE)
        machine_write(machine, move->to, running.target_tag);
    if (move->from.tier == IN_POOL)
        world->summary.spilled_bytes += move->from.size;
    world_schedule(world, duration_for(world, move->to.size), on_move_end, machine,
                   BYTES_OF(running));
}
