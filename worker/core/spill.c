/*
 * When the pool is full, the copy that is needed last moves to host memory or, if that is full too,
 * to disk. Host memory keeps a quarter free by passing its own on to the disk. A copy that has been
 * read back from disk stays there too, so that it can leave the pool again for nothing.
 *
 * Every move ends before its source is freed, so one that fails loses nothing.
 */
#include "common/text/units.h"
#include "proto/messages/activity.h"
#include "worker/core/internal.h"

/* The file is sparse, and so large that only the quota runs out. */
#define DISK_RANGE ((uint64_t)1 << 43)
#define DISK_GRAIN (4 * KIB)
#define WRITE_RETRY SECOND

/* Moves out of the pool that may be under way: enough to keep the driver busy with small ones. */
enum {
    MOVE_LIMIT = 64
};

struct copy_move {
    struct move move;
    struct copy *copy;   /* NULL for a discard */
    struct block *block; /* where it goes; or what is discarded */
    uint64_t started;
};

static void open_tier(struct tier *tier, uint64_t size)
{
    pool_init(&tier->pool);
    size -= size % DISK_GRAIN;
    tier->first = size > 0 ? pool_add_slab(&tier->pool, 0, size) : NULL;
}

void spill_init(struct worker_core *core)
{
    struct spill *spill = &core->spill;
    open_tier(&spill->host, core->options.host_limit);
    open_tier(&spill->disk, core->options.disk_limit > 0 ? DISK_RANGE : 0);
    list_init(&spill->duplicates);
    list_init(&spill->discards);
    spill->host_empty_since = NEVER;
}

void spill_free(struct worker_core *core)
{
    pool_remove_slab(core->spill.host.first);
    pool_remove_slab(core->spill.disk.first);
    heap_free(&core->spill.victims);
    heap_free(&core->spill.host_victims);
}

/* `why` is NULL once there is none. */
static void set_problem(struct worker_core *core, const struct error *why)
{
    struct error *problem = &core->spill.problem;
    if (strcmp(problem->message, why ? why->message : "") == 0)
        return;
    *problem = why ? *why : (struct error){TREADLE_OK, ""};
    REPORT(core, problem, .message = problem->message);
}

/* ---- Keeping and freeing blocks ---- */

static void free_host_block(struct worker_core *core, struct block *block)
{
    core->usage.host_bytes -= block->size;
    pool_free(&core->spill.host.pool, block);
    if (core->usage.host_bytes == 0)
        core->spill.host_empty_since = core->now;
}

static void discard_from_disk(struct worker_core *core, struct storage *storage)
{
    list_push_back(&core->spill.discards, &storage->disk->entry);
    free(storage->checksums);
    storage->checksums = NULL;
    storage->disk = NULL;
}

/* Of two that no known task reads, the one that has lain still for longer goes first. */
static void file_as_victim(struct spill *spill, struct heap *heap, struct heap_node *node,
                           const struct copy *copy, bool is_victim)
{
    uint64_t urgency = copy->readers > 0 ? NEVER : copy->next_use ? NEVER - copy->next_use : 0;
    if (is_victim)
        must(heap_set(heap, node, urgency, ++spill->clock));
    else
        heap_remove(heap, node);
}

void spill_refile(struct worker_core *core, struct copy *copy)
{
    struct spill *spill = &core->spill;
    struct storage *storage = copy->storage;
    if (!storage)
        return;
    bool is_still = storage->lends == 0;
    bool is_void = copy->state < COPY_SPILLED;
    if (is_still && storage->host && (is_void || storage->block || storage->disk)) {
        free_host_block(core, storage->host);
        storage->host = NULL;
    }
    if (is_still && storage->disk && is_void)
        discard_from_disk(core, storage);

    bool may_move = is_still && copy->pins == 0;
    file_as_victim(spill, &spill->victims, &storage->victim_node, copy, may_move && storage->block);
    file_as_victim(spill, &spill->host_victims, &storage->host_victim_node, copy,
                   may_move && storage->host);
    list_remove(&storage->duplicate_entry);
    if (is_still && storage->block && storage->disk)
        list_push_back(&spill->duplicates, &storage->duplicate_entry);
}

/* ---- Starting moves ---- */

static struct extent extent_in(enum medium medium, const struct block *block, uint64_t size)
{
    return (struct extent){medium, block->slab, block->offset, size, NULL};
}

struct extent spill_extent_of(const struct copy *copy)
{
    const struct storage *storage = copy->storage;
    if (storage->block)
        return extent_in(IN_POOL, storage->block, copy->size);
    if (storage->host)
        return extent_in(IN_HOST, storage->host, copy->size);
    return (struct extent){ON_DISK, 0, storage->disk->offset, copy->size, storage->checksums};
}

static void count_move(struct spill *spill, const struct move *move, int sign)
{
    spill->move_count += sign;
    if (move->from.medium == IN_POOL)
        spill->leaving_bytes += sign * move->from.size;
    else if (move->from.medium == IN_HOST && move->to.medium == ON_DISK)
        spill->demoting_bytes += sign * move->from.size;
}

static void start(struct worker_core *core, struct move move, struct copy *copy,
                  struct block *block)
{
    struct copy_move *record = NEW(struct copy_move);
    *record = (struct copy_move){move, copy, block, core->now};
    count_move(&core->spill, &move, 1);
    if (copy)
        copy_lend(core, copy);
    act(core, (struct worker_action){.kind = MOVE, .move = &record->move});
} /* NOLINT(clang-analyzer-unix.Malloc): the action holds it */

static void start_move(struct worker_core *core, struct copy *copy, enum medium medium,
                       struct block *block)
{
    struct move move = {spill_extent_of(copy), extent_in(medium, block, copy->size)};
    if (medium == ON_DISK)
        move.to.checksums = must_alloc(checksum_count(copy->size) * sizeof(uint64_t));
    start(core, move, copy, block);
}

void spill_load(struct worker_core *core, struct copy *copy, struct block *block)
{
    copy->state = COPY_LOADING;
    start_move(core, copy, IN_POOL, block);
}

static void start_discards(struct worker_core *core)
{
    for (struct block *block; (block = list_pop(&core->spill.discards, struct block, entry));)
        start(core, (struct move){extent_in(ON_DISK, block, block->size), {.medium = NOWHERE}},
              NULL, block);
}

static bool move_to_host(struct worker_core *core, struct copy *copy)
{
    struct block *block = pool_alloc(&core->spill.host.pool, copy->size);
    if (block) {
        core->usage.host_bytes += block->size;
        core->spill.host_empty_since = NEVER;
        start_move(core, copy, IN_HOST, block);
    }
    return block != NULL;
}

static bool is_within_quota(const struct worker_core *core, const struct copy *copy)
{
    return range_fits(core->usage.disk_bytes, round_up(copy->size, DISK_GRAIN),
                      core->options.disk_limit);
}

static bool move_to_disk(struct worker_core *core, struct copy *copy)
{
    struct block *block = is_within_quota(core, copy) && is_due(core, core->spill.write_after)
                              ? pool_alloc(&core->spill.disk.pool, round_up(copy->size, DISK_GRAIN))
                              : NULL;
    if (block) {
        core->usage.disk_bytes += block->size;
        start_move(core, copy, ON_DISK, block);
    }
    return block != NULL;
}

/* The disk has no room for a copy. What it holds needlessly can go; otherwise that is a problem. */
static void on_disk_full(struct worker_core *core, const struct copy *copy)
{
    struct spill *spill = &core->spill;
    struct storage *duplicate = list_first(&spill->duplicates, struct storage, duplicate_entry);
    if (duplicate) {
        discard_from_disk(core, duplicate);
        spill_refile(core, duplicate->copy);
    }
    start_discards(core);
    if (spill->move_count == 0 && spill->disk.first && !is_within_quota(core, copy)) {
        struct error why;
        error_set(&why, TREADLE_NO_MEMORY, "the disk limit of %s in %s has been reached",
                  format_size(core->options.disk_limit).text, core->options.spill_dir);
        set_problem(core, &why);
    }
}

bool spill_out(struct worker_core *core, uint64_t bytes)
{
    struct spill *spill = &core->spill;
    uint64_t freed = 0;
    struct storage *victim;
    while (freed + spill->leaving_bytes < bytes && spill->move_count < MOVE_LIMIT &&
           (victim = heap_first(&spill->victims, struct storage, victim_node))) {
        struct copy *copy = victim->copy;
        if (victim->disk) {
            freed += copy->size;
            pool_free(&core->pool, copy_take_block(core, copy, COPY_SPILLED));
        } else if (!move_to_host(core, copy) && !move_to_disk(core, copy)) {
            on_disk_full(core, copy);
            break;
        }
    }
    return freed > 0;
}

void spill_run(struct worker_core *core)
{
    struct spill *spill = &core->spill;
    struct storage *victim;
    while (core->usage.host_bytes - spill->demoting_bytes > core->options.host_limit / 4 * 3 &&
           spill->move_count < MOVE_LIMIT && !spill->problem.status &&
           (victim = heap_first(&spill->host_victims, struct storage, host_victim_node)) &&
           move_to_disk(core, victim->copy))
        continue;
    start_discards(core);

    if (is_due(core, time_after(spill->host_empty_since, core->options.idle_timeout))) {
        spill->host_empty_since = NEVER;
        act(core, (struct worker_action){.kind = RELEASE_HOST});
    }
}

/* ---- Their ends ---- */

void spill_spoil(struct worker_core *core, struct copy *copy, const struct error *why)
{
    if (copy->state != COPY_SPILLED)
        return;
    copy->state = COPY_ABSENT;
    duties_wake(core, copy);
    copy_spoil(core, copy, why->message);
}

static void on_loaded(struct worker_core *core, struct copy_move *record,
                      const struct error *failure)
{
    if (failure) {
        pool_free(&core->pool, record->block);
        record->copy->state = COPY_SPILLED;
        spill_spoil(core, record->copy, failure);
    } else {
        copy_fill(core, record->copy, record->block);
    }
}

static void on_spill_failed(struct worker_core *core, struct copy_move *record,
                            const struct error *failure)
{
    if (record->move.to.medium == ON_DISK)
        list_push_back(&core->spill.discards, &record->block->entry);
    else
        free_host_block(core, record->block);
    free(record->move.to.checksums);
    core->spill.write_after = core->now + WRITE_RETRY;
    set_problem(core, failure);
}

static void on_spilled(struct worker_core *core, struct copy_move *record)
{
    struct copy *copy = record->copy;
    struct storage *storage = copy->storage;
    if (record->move.to.medium == ON_DISK) {
        storage->disk = record->block;
        storage->checksums = record->move.to.checksums;
        set_problem(core, NULL);
    } else {
        storage->host = record->block;
    }
    /* It may have been wanted again meanwhile. */
    if (record->move.from.medium == IN_POOL && copy->pins == 0 && storage->lends == 1)
        pool_free(&core->pool, copy_take_block(core, copy, COPY_SPILLED));
}

static void on_discarded(struct worker_core *core, struct block *block)
{
    core->usage.disk_bytes -= block->size;
    pool_free(&core->spill.disk.pool, block);
    if (core->spill.write_after <= core->now) /* so it was not the remains of a failed write */
        set_problem(core, NULL);
}

static void report_move(struct worker_core *core, const struct copy_move *record)
{
    static const enum activity activities[] = {[IN_POOL] = ACTIVITY_RELOAD,
                                               [IN_HOST] = ACTIVITY_SPILL_TO_HOST,
                                               [ON_DISK] = ACTIVITY_SPILL_TO_DISK};
    REPORT(core, moved, .buffer = record->copy->id, .activity = activities[record->move.to.medium],
           .size = record->move.to.size, .duration = core->now - record->started,
           .ended_at = core->now);
}

void spill_on_moved(struct worker_core *core, struct move *base, const struct error *failure)
{
    struct copy_move *record = CONTAINER_OF(base, struct copy_move, move);
    count_move(&core->spill, base, -1);
    if (record->copy && !failure)
        report_move(core, record);

    if (!record->copy)
        on_discarded(core, record->block);
    else if (base->to.medium == IN_POOL)
        on_loaded(core, record, failure);
    else if (failure)
        on_spill_failed(core, record, failure);
    else
        on_spilled(core, record);
    if (record->copy)
        copy_return(core, record->copy);
    free(record);
}
