/*
 * When the pool is full, the replica that is needed last moves to host memory or, if that is full
 * too, to disk. Host memory keeps a quarter of itself free, by passing replicas on to the disk.
 *
 * A move pins its replica's blocks, and the source is freed only when the move has succeeded. So a
 * failed write loses nothing.
 */
#include "worker/core/memory/spill.h"

#include "common/text/units.h"
#include "proto/messages/activity.h"
#include "worker/core/memory/memory.h"

#include <assert.h>

#define WRITE_RETRY_DELAY SECOND

/* No spill starts while this many moves are under way: enough to keep the driver busy. */
enum {
    MOVE_LIMIT = 64
};

/* The core's side of a move. */
struct move_record {
    struct move move;
    struct replica *replica; /* NULL for a discard */
    struct block *block;     /* the destination, or the block that is discarded */
    uint64_t started_at;
};

/* Tells the scheduler of any change. `problem` is NULL if spilling works. */
static void set_problem(struct memory *memory, const struct error *problem)
{
    static const struct error none = {.status = TREADLE_OK};
    if (!problem)
        problem = &none;
    if (strcmp(memory->spill.problem.message, problem->message) == 0)
        return;
    memory->spill.problem = *problem;
    SEND_TO_SCHEDULER(memory->context, problem, .message = problem->message);
}

/* ---- Counting moves ---- */

/* Returns the total of bytes that the move is part of, or NULL if it is part of neither. */
static uint64_t *leaving_bytes_of(struct spill *spill, const struct move *move)
{
    if (move->from.tier == IN_POOL)
        return &spill->leaving_pool_bytes;
    if (move->from.tier == IN_HOST_MEMORY && move->to.tier == ON_DISK)
        return &spill->leaving_host_bytes;
    return NULL;
}

static void count_move(struct spill *spill, const struct move *move)
{
    spill->move_count++;
    uint64_t *leaving_bytes = leaving_bytes_of(spill, move);
    if (leaving_bytes)
        *leaving_bytes += move->from.size;
}

static void uncount_move(struct spill *spill, const struct move *move)
{
    assert(spill->move_count > 0);
    spill->move_count--;
    uint64_t *leaving_bytes = leaving_bytes_of(spill, move);
    if (leaving_bytes) {
        assert(*leaving_bytes >= move->from.size);
        *leaving_bytes -= move->from.size;
    }
}

/* ---- Starting moves ---- */

static void start_move(struct memory *memory, struct move move, struct replica *replica,
                       struct block *block)
{
    struct move_record *record = NEW(struct move_record);
    *record = (struct move_record){
        .move = move, .replica = replica, .block = block, .started_at = memory->context->now};
    count_move(&memory->spill, &move);
    context_add_action(memory->context,
                       (struct worker_action){.kind = MOVE, .move = &record->move});
}

static bool is_copy_to_host(const struct move *move)
{
    return move->from.tier == IN_POOL && move->to.tier == IN_HOST_MEMORY;
}

static void move_replica(struct memory *memory, struct replica *replica, enum tier tier,
                         struct block *block)
{
    struct move move = {
        .from = replica_extent(replica),
        .to = block_extent(block, tier, replica->size),
    };
    assert(move.from.tier != tier && block->size >= replica->size);
    if (tier == ON_DISK)
        move.to.checksums = must_alloc(checksum_count(replica->size) * sizeof(uint64_t));
    if (is_copy_to_host(&move))
        replica->storage->is_copying_to_host = true;
    replica_pin_blocks(memory, replica);
    start_move(memory, move, replica, block);
}

static void start_discards(struct memory *memory)
{
    for (;;) {
        struct block *block = tiers_take_discard(&memory->tiers);
        if (!block)
            return;
        struct move move = {.from = block_extent(block, ON_DISK, block->size), .to.tier = NOWHERE};
        start_move(memory, move, NULL, block);
    }
}

void spill_load(struct memory *memory, struct replica *replica, struct block *block)
{
    assert(replica->state == REPLICA_SPILLED);
    replica->state = REPLICA_LOADING;
    replica->storage->is_bound_for_host = block_tier(block) == IN_HOST_MEMORY;
    move_replica(memory, replica, block_tier(block), block);
}

void spill_copy_to_host(struct memory *memory, struct replica *replica, struct block *block)
{
    assert(replica_pool_block(replica) && replica_needs_room_on_host(replica));
    move_replica(memory, replica, IN_HOST_MEMORY, block);
}

static bool try_move_to_host(struct memory *memory, struct replica *replica)
{
    struct block *block = tiers_alloc_host(memory, replica->size);
    if (!block)
        return false;
    move_replica(memory, replica, IN_HOST_MEMORY, block);
    return true;
}

static bool try_move_to_disk(struct memory *memory, struct replica *replica)
{
    if (!tiers_fit_on_disk(memory, replica->size))
        return false;
    if (memory->context->now < memory->spill.write_after) {
        context_wake_at(memory->context, memory->spill.write_after);
        return false;
    }
    struct block *block = tiers_alloc_disk(memory, replica->size);
    if (!block)
        return false;
    move_replica(memory, replica, ON_DISK, block);
    return true;
}

/* Frees some of the disk for `victim` if it can. Otherwise it reports that the limit is reached. */
static void make_room_on_disk(struct memory *memory, const struct replica *victim)
{
    replicas_discard_duplicate(memory);
    start_discards(memory);

    bool may_get_room = memory->spill.move_count > 0 || tiers_fit_on_disk(memory, victim->size);
    if (may_get_room || !tiers_have_disk(&memory->tiers))
        return;
    const struct worker_options *options = &memory->context->options;
    struct error problem;
    error_set(&problem, TREADLE_NO_MEMORY, "the disk limit of %s in %s has been reached",
              format_size(options->disk_limit).text, options->spill_dir);
    set_problem(memory, &problem);
}

static void free_pool_block(struct memory *memory, struct replica *replica)
{
    assert(replica->pool_pins == 0);
    pool_free(&memory->pool, replica_take_block(memory, replica, REPLICA_SPILLED));
}

enum spill_result spill_replica(struct memory *memory, struct replica *victim)
{
    if (victim->storage->host_block || victim->storage->disk_block) {
        free_pool_block(memory, victim);
        return SPILL_DONE;
    }
    if (memory->spill.move_count >= MOVE_LIMIT)
        return SPILL_REFUSED;
    if (try_move_to_host(memory, victim) || try_move_to_disk(memory, victim))
        return SPILL_STARTED;
    make_room_on_disk(memory, victim);
    return SPILL_REFUSED;
}

bool spill_from_pool(struct memory *memory, uint64_t bytes)
{
    uint64_t freed = 0;
    while (freed + memory->spill.leaving_pool_bytes < bytes) {
        struct replica *victim = replicas_pool_victim(&memory->replicas);
        enum spill_result result = victim ? spill_replica(memory, victim) : SPILL_REFUSED;
        if (result == SPILL_REFUSED)
            break;
        if (result == SPILL_DONE)
            freed += victim->size;
    }
    return freed > 0;
}

static enum spill_result evict_from_host(struct memory *memory, struct replica *victim)
{
    if (victim->storage->pool_block || victim->storage->disk_block) {
        replica_drop_host_block(memory, victim);
        return SPILL_DONE;
    }
    if (memory->spill.move_count < MOVE_LIMIT && try_move_to_disk(memory, victim))
        return SPILL_STARTED;
    return SPILL_REFUSED;
}

bool spill_from_host(struct memory *memory, uint64_t bytes)
{
    uint64_t freed = 0;
    while (freed + memory->spill.leaving_host_bytes < bytes) {
        struct replica *victim = replicas_host_victim(&memory->replicas);
        if (!victim)
            break;
        enum spill_result result = evict_from_host(memory, victim);
        if (result == SPILL_REFUSED) {
            if (memory->spill.move_count < MOVE_LIMIT)
                make_room_on_disk(memory, victim);
            break;
        }
        if (result == SPILL_DONE)
            freed += victim->size;
    }
    return freed > 0;
}

static bool should_relieve_host_memory(const struct memory *memory)
{
    const struct spill *spill = &memory->spill;
    uint64_t staying_bytes = memory->usage.host_bytes - spill->leaving_host_bytes;
    uint64_t three_quarters = memory->context->options.host_limit / 4 * 3;
    return staying_bytes > three_quarters && spill->problem.status == TREADLE_OK;
}

void spill_run(struct memory *memory)
{
    while (should_relieve_host_memory(memory)) {
        struct replica *victim = replicas_host_victim(&memory->replicas);
        if (!victim || evict_from_host(memory, victim) == SPILL_REFUSED)
            break;
    }
    start_discards(memory);
}

/* ---- Ending moves ---- */

static void lose_replica(struct memory *memory, struct replica *replica, const struct error *why)
{
    replica->state = REPLICA_ABSENT;
    attempt_table_wake_all(memory->attempts, &replica->waiters);
    replica_report_loss(memory, replica, why->message);
}

void spill_on_unreadable(struct memory *memory, struct replica *replica, const struct error *why)
{
    /* The bytes may be back in memory before the pin goes. The block is then no copy of them. */
    struct storage *storage = replica->storage;
    assert(storage->block_pins > 0);
    if (storage->disk_block)
        storage->is_disk_block_damaged = true;

    if (replica->state != REPLICA_SPILLED || storage->host_block)
        return;
    lose_replica(memory, replica, why);
}

static void on_load_failed(struct memory *memory, const struct move_record *record,
                           const struct error *failure)
{
    struct replica *replica = record->replica;
    tiers_free_block(memory, record->block);
    replica->state = REPLICA_SPILLED;
    if (record->move.from.tier == ON_DISK)
        spill_on_unreadable(memory, replica, failure);
    else
        lose_replica(memory, replica, failure);
}

static void on_spill_failed(struct memory *memory, const struct move_record *record,
                            const struct error *failure)
{
    if (record->move.to.tier == ON_DISK)
        tiers_queue_discard(&memory->tiers, record->block);
    else
        tiers_free_host(memory, record->block);
    free(record->move.to.checksums);
    memory->spill.write_after = memory->context->now + WRITE_RETRY_DELAY;
    set_problem(memory, failure);
}

static void on_spilled(struct memory *memory, const struct move_record *record)
{
    struct replica *replica = record->replica;
    struct storage *storage = replica->storage;
    if (record->move.to.tier == ON_DISK) {
        assert(!storage->disk_block);
        storage->disk_block = record->block;
        storage->checksums = record->move.to.checksums;
        set_problem(memory, NULL);
    } else {
        assert(!storage->host_block);
        storage->host_block = record->block;
    }

    /* An attempt or a peer may have come to use the replica meanwhile. One pin is this move's. */
    bool is_unused = replica->pool_pins == 0 && storage->block_pins == 1;
    if (!is_unused || replica->host_pins > 0)
        return;
    if (record->move.from.tier == IN_POOL)
        free_pool_block(memory, replica);
    else
        replica_drop_host_block(memory, replica);
}

static void on_discarded(struct memory *memory, struct block *block)
{
    tiers_free_disk(memory, block);
    /* Discarding what a failed write left behind is no sign that the next write will succeed. */
    if (memory->context->now >= memory->spill.write_after)
        set_problem(memory, NULL);
}

static enum activity activity_of(const struct move *move)
{
    if (move_is_load(move))
        return ACTIVITY_RELOAD;
    return move->to.tier == ON_DISK ? ACTIVITY_SPILL_TO_DISK : ACTIVITY_SPILL_TO_HOST;
}

static void report_move(struct worker_context *context, const struct move_record *record)
{
    SEND_TO_SCHEDULER(context, moved, .buffer = record->replica->id,
                      .activity = activity_of(&record->move), .size = record->move.to.size,
                      .duration = context->now - record->started_at, .ended_at = context->now);
}

static void on_replica_move_ended(struct memory *memory, const struct move_record *record,
                                  const struct error *failure)
{
    if (is_copy_to_host(&record->move)) {
        record->replica->storage->is_copying_to_host = false;
        attempt_table_wake_all(memory->attempts, &record->replica->waiters);
    }
    if (failure) {
        if (move_is_load(&record->move))
            on_load_failed(memory, record, failure);
        else
            on_spill_failed(memory, record, failure);
    } else {
        report_move(memory->context, record);
        if (move_is_load(&record->move))
            replica_fill(memory, record->replica, record->block);
        else
            on_spilled(memory, record);
    }
    replica_unpin_blocks(memory, record->replica);
}

void spill_on_move_ended(struct memory *memory, struct move *move, const struct error *failure)
{
    struct move_record *record = CONTAINER_OF(move, struct move_record, move);
    uncount_move(&memory->spill, move);
    if (record->replica)
        on_replica_move_ended(memory, record, failure);
    else
        on_discarded(memory, record->block);
    free(record);
}
