/*
 * An allocation that does not fit tries the cheapest remedies first. The pool grows if it can.
 * Otherwise leases are recalled, and empty slabs are given back, to be replaced by one of the right
 * size. If the device is full, executors give back what they are not using. Only then are replicas
 * spilled, and only if that does not help may the pool pass its limit.
 */
#include "worker/core/memory/room.h"

#include "common/text/units.h"
#include "worker/core/memory/memory.h"

#include <assert.h>
#include <stdio.h>

/* The least that is spilled at a time. A small pool lowers it, and a large request raises it. */
#define SPILL_BATCH (4 * MIB)
enum {
    SPILL_BATCHES_PER_POOL = 64,
    SPILL_BATCHES_PER_REQUEST = 8,
};

/* How often to look at a wait that would have timed out but for an attempt that is pinning. */
#define PINNING_POLL_INTERVAL SECOND

void room_init(struct room *room)
{
    list_init(&room->requests);
}

void room_request(struct room *room, struct room_request *request, enum room_purpose purpose,
                  uint64_t size)
{
    assert(size > 0);
    request->purpose = purpose;
    request->size = size;
    list_move_back(&room->requests, &request->entry);
}

void room_take_requests(struct room *room, struct list *list)
{
    list_init(list);
    list_append_all(list, &room->requests);
}

/* ---- Making room ---- */

/* If a tier has room enough, but in pieces, replicas leave in batches until the pieces meet. */
static uint64_t bytes_to_spill(uint64_t size, uint64_t unused, uint64_t limit)
{
    uint64_t batch = min_u64(SPILL_BATCH, limit / SPILL_BATCHES_PER_POOL);
    batch = max_u64(batch, size / SPILL_BATCHES_PER_REQUEST);
    uint64_t shortfall = size > unused ? size - unused : 0;
    return max_u64(shortfall, batch);
}

/* Returns true if some replica has left the pool at once. */
static bool spill_for(struct memory *memory, uint64_t size)
{
    assert(memory->usage.pool_bytes >= memory->usage.buffer_bytes);
    uint64_t unused = memory->usage.pool_bytes - memory->usage.buffer_bytes;
    uint64_t limit = memory->context->options.memory_limit;
    return spill_from_pool(memory, bytes_to_spill(size, unused, limit));
}

/* For when nothing more can be spilled. Returns true if room is coming. */
static bool try_last_resorts(struct memory *memory, uint64_t size, enum room_effort effort,
                             const struct task_function *function)
{
    if (effort < ROOM_BY_PASSING_LIMIT)
        return false;
    if (slabs_grow_past_limit(memory, size) || reclaim_for_pool(memory, function))
        return true;
    return effort == ROOM_AT_ANY_COST && reclaim_for_pool_at_any_cost(memory);
}

enum room_prospect room_find(struct memory *memory, uint64_t size, enum room_effort effort,
                             const struct task_function *function, struct block **block)
{
    size = block_size_for(size);
    for (;;) {
        *block = pool_alloc(&memory->pool, size);
        if (*block)
            return ROOM_FOUND;
        if (slabs_grow(memory, size))
            return ROOM_COMING;
        if (effort == ROOM_BY_GROWING)
            return ROOM_LACKING;

        bool slab_is_leaving = slabs_make_way(&memory->slabs);
        bool lease_is_returning = executors_recall_leases(memory->executors);
        if (slab_is_leaving || lease_is_returning || reclaim_for_pool(memory, function))
            return ROOM_COMING;

        if (spill_for(memory, size))
            continue;
        if (memory->spill.move_count > 0 || try_last_resorts(memory, size, effort, function))
            return ROOM_COMING;
        return ROOM_LACKING;
    }
}

enum room_prospect room_find_on_host(struct memory *memory, uint64_t size, struct block **block)
{
    *block = NULL;
    if (!tiers_fit_on_host(&memory->tiers, size))
        return ROOM_LACKING;
    uint64_t limit = memory->tiers.host_memory.size;
    for (;;) {
        *block = tiers_alloc_host(memory, size);
        if (*block)
            return ROOM_FOUND;
        uint64_t unused = limit - memory->usage.host_bytes;
        if (spill_from_host(memory, bytes_to_spill(block_size_for(size), unused, limit)))
            continue;
        bool is_busy = memory->spill.move_count > 0 || memory->pins.transfer_count > 0;
        return is_busy ? ROOM_COMING : ROOM_LACKING;
    }
}

/* ---- Waiting for room ---- */

static void retry_if_ahead(struct memory *memory, uint64_t time)
{
    if (time > memory->context->now)
        stall_retry_at(&memory->stall, time);
}

bool room_wait(struct memory *memory, enum attempt_activity activity)
{
    struct worker_context *context = memory->context;
    uint64_t stalled_since = stall_begin(&memory->stall, context->now);
    uint64_t give_up_at = time_after(stalled_since, context->options.memory_timeout);

    /* A running task or a transfer may yet free something, however long it takes. */
    bool is_busy = activity == ATTEMPTS_RUNNING || memory->pins.transfer_count > 0;
    if (!is_busy) {
        if (context->now < give_up_at) {
            context_wake_at(context, give_up_at);
        } else if (activity == ATTEMPTS_PINNING) { /* no event comes if that attempt lets go */
            context_wake_at(context, context->now + PINNING_POLL_INTERVAL);
        } else {
            stall_note_refusal(&memory->stall, context->now);
            return false;
        }
    }

    retry_if_ahead(memory, give_up_at);
    retry_if_ahead(memory, memory->slabs.grow_after);
    retry_if_ahead(memory, memory->spill.write_after);
    return true;
}

static void add_reason(struct error *why, const char *reason)
{
    size_t length = strlen(why->message);
    if (*reason)
        snprintf(why->message + length, sizeof why->message - length, "; %s", reason);
}

static void add_disk_problem(const struct memory *memory, struct error *why)
{
    bool has_disk = tiers_have_disk(&memory->tiers);
    add_reason(why, has_disk ? memory->spill.problem.message : "its disk limit is 0");
}

static bool has_waiting_task(const struct memory *memory)
{
    list_each(executor, &memory->executors->all, struct executor, entry)
        if (executor->is_waiting)
            return true;
    return false;
}

void room_explain_lack(const struct memory *memory, uint64_t size, struct error *why)
{
    error_set(why, TREADLE_NO_MEMORY,
              "no room for %s: the worker's memory limit is %s, and buffers hold %s",
              format_size(size).text, format_size(memory->context->options.task_limit).text,
              format_size(memory->usage.buffer_bytes).text);
    if (memory->slabs.growth_failure.status != TREADLE_OK) {
        add_reason(why, memory->slabs.growth_failure.message);
        if (memory->reclaim.is_measured)
            add_reason(why, reclaim_describe_device(memory).text);
    }
    if (has_waiting_task(memory))
        add_reason(why, "a task that waits for others keeps its inputs there");
    add_disk_problem(memory, why);
}

void room_explain_lack_on_host(const struct memory *memory, uint64_t size, struct error *why)
{
    error_set(why, TREADLE_NO_MEMORY,
              "no room for %s in host memory: the worker's host limit is %s, and buffers hold %s",
              format_size(size).text, format_size(memory->context->options.host_limit).text,
              format_size(memory->usage.host_bytes).text);
    add_disk_problem(memory, why);
}
