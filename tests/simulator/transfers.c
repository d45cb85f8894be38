/* Bytes take time to move. Both ends are looked at when that starts, and again when it ends. */
#include "tests/simulator/world.h"

struct transfer {
    struct fetch fetch;
    struct machine *from; /* NULL for a client */
    struct pin *source;
    uint64_t tag; /* of the destination meanwhile */
    bool has_failed;
};

static const struct error broken_link = {TREADLE_UNREACHABLE, "the link broke"};
static const struct error full_disk = {TREADLE_SYSTEM, "the disk is full"};
static const struct error bad_checksum = {TREADLE_LOST, "the checksum is wrong"};

static uint64_t time_for(struct world *world, uint64_t size)
{
    return link_delay(world) + (uint64_t)((double)size / world->scenario->bytes_per_nanosecond);
}

/* ---- Between peers ---- */

static void tell_ends(const struct transfer *transfer, int kind)
{
    const struct error *failure = transfer->has_failed ? &broken_link : NULL;
    if (transfer->source)
        machine_tell(transfer->from,
                     (struct worker_event){kind, .pin = transfer->source, .failure = failure});
    if (transfer->fetch.to)
        machine_tell(transfer->fetch.to,
                     (struct worker_event){kind, .pin = transfer->fetch.pin, .failure = failure});
}

static void check_ends(const struct transfer *transfer)
{
    if (transfer->source)
        machine_check(transfer->from, transfer->source->whole, transfer->fetch.buffer, "a sender");
    if (transfer->fetch.to)
        machine_check(transfer->fetch.to, transfer->fetch.pin->whole, transfer->tag, "a receiver");
}

/* Until now, the peer of a broken link may have gone on reading and writing. */
static void on_quarantine_end(void *subject, struct span data)
{
    (void)subject;
    check_ends(data.data);
    tell_ends(data.data, TRANSFER_RELEASED);
}

static void on_transfer_end(void *subject, struct span data)
{
    struct world *world = subject;
    struct transfer transfer = *(const struct transfer *)data.data;
    struct fetch *fetch = &transfer.fetch;
    check_ends(&transfer);
    transfer.has_failed |= world->parties.items[fetch->from - 1]->is_gone;
    if (fetch->to && !transfer.has_failed) {
        machine_write(fetch->to, fetch->pin->whole, fetch->buffer);
        world->summary.moved_bytes += transfer.from ? fetch->size : 0;
    }
    tell_ends(&transfer, TRANSFER_ENDED);
    if (transfer.has_failed)
        later(world, 4 * link_delay(world), on_quarantine_end, NULL, DATA(transfer));
    else
        tell_ends(&transfer, TRANSFER_RELEASED);
    if (fetch->done)
        fetch->done(fetch->context, fetch->buffer, !transfer.has_failed);
}

static void ask_holder(struct world *world, struct transfer *transfer)
{
    struct error err;
    struct msg_fetch request = {.buffer = transfer->fetch.buffer, .size = transfer->fetch.size};
    transfer->source = worker_serve(transfer->from->core, &request, &err);
    world->summary.most_served = max_u64(world->summary.most_served, ++transfer->from->served);
    transfer->has_failed =
        !transfer->source || is_unlucky(world, world->scenario->transfer_failures);
    if (transfer->source && transfer->source->whole.medium == ON_DISK &&
        is_unlucky(world, world->scenario->read_failures)) {
        machine_tell(transfer->from, (struct worker_event){.kind = PIN_SPOILED,
                                                           .pin = transfer->source,
                                                           .failure = &bad_checksum});
        transfer->has_failed = true;
    }
}

static void on_asked(void *subject, struct span data)
{
    struct world *world = subject;
    struct transfer transfer = *(const struct transfer *)data.data;
    const struct party *holder = world->parties.items[transfer.fetch.from - 1];
    transfer.from = holder->machine;
    transfer.has_failed = holder->is_gone;
    if (transfer.from && !holder->is_gone)
        ask_holder(world, &transfer);
    check_ends(&transfer);
    later(world, time_for(world, transfer.has_failed ? 0 : transfer.fetch.size), on_transfer_end,
          world, DATA(transfer));
}

void transfer_start(struct fetch fetch)
{
    struct transfer transfer = {fetch, .tag = unfinished_tag(fetch.world)};
    expect(fetch.world, fetch.from > 0, "nobody is named as the holder of %lx", fetch.buffer);
    if (fetch.to)
        machine_write(fetch.to, fetch.pin->whole, transfer.tag);
    later(fetch.world, link_delay(fetch.world), on_asked, fetch.world, DATA(transfer));
}

/* ---- Within a worker ---- */

struct moving {
    struct move *move;
    uint64_t buffer, tag;
};

static void on_move_end(void *subject, struct span data)
{
    struct machine *machine = subject;
    struct world *world = machine->party.world;
    const struct moving *moving = data.data;
    struct move *move = moving->move;
    const struct error *failure = NULL;
    if (move->to.medium == NOWHERE) {
        machine_write(machine, move->from, 0);
    } else {
        machine_check(machine, move->from, moving->buffer, "a move's source");
        machine_check(machine, move->to, moving->tag, "a move's target");
        if (move->to.medium == ON_DISK && is_unlucky(world, world->scenario->write_failures))
            failure = &full_disk;
        if (move->from.medium == ON_DISK && is_unlucky(world, world->scenario->read_failures))
            failure = &bad_checksum;
        machine_write(machine, move->to, failure ? 0 : moving->buffer);
    }
    machine_tell(machine,
                 (struct worker_event){.kind = MOVE_ENDED, .move = move, .failure = failure});
}

/* The source may be an input that a failed task has spoiled, and nobody will read. */
void move_start(struct machine *machine, struct move *move)
{
    struct world *world = machine->party.world;
    struct moving moving = {move, contents_at(&machine->contents, move->from),
                            unfinished_tag(world)};
    if (move->to.medium != NOWHERE)
        machine_write(machine, move->to, moving.tag);
    world->summary.spilled_bytes += move->from.medium == IN_POOL ? move->from.size : 0;
    later(world, time_for(world, move->to.size), on_move_end, machine, DATA(moving));
}
