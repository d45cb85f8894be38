/*
 * An allocation that does not fit tries the cheapest remedies first. The pool grows if it can.
 * Otherwise leases are recalled, and empty slabs are given back, to be replaced by one of the right
 * size. Only then are replicas spilled.
 */
#include "worker/core/memory/room.h"

#include "common/text/units.h"
#include "worker/core/executors/lifecycle.h"
#include "worker/core/memory/memory.h"

#include <assert.h>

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

/* If the pool has room enough, but in pieces, replicas leave in batches until the pieces meet. */
static uint64_t bytes_to_spill(const struct memory *memory, uint64_t size)
{
    uint64_t limit = memory->context->options.memory_limit;
    uint64_t batch = min_u64(SPILL_BATCH, limit / SPILL_BATCHES_PER_POOL);
    batch = max_u64(batch, size / SPILL_BATCHES_PER_REQUEST);

    assert(memory->usage.pool_bytes >= memory->usage.buffer_bytes);
    uint64_t unused = memory->usage.pool_bytes - memory->usage.buffer_bytes;
    uint64_t shortfall = size > unused ? size - unused : 0;
    return max_u64(shortfall, batch);
}

enum room_prospect room_find(struct memory *memory, uint64_t size, enum room_effort effort,
                             struct block **block)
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
        if (slab_is_leaving || lease_is_returning)
            return ROOM_COMING;

        bool has_freed_some = spill_from_pool(memory, bytes_to_spill(memory, size));
        if (!has_freed_some)
            return memory->spill.move_count > 0 ? ROOM_COMING : ROOM_LACKING;
    }
}

bool room_vacate_gpu(struct memory *memory)
{
    if (!memory->context->options.is_gpu)
        return true;
    bool executors_are_gone = lifecycle_retire_idle(memory->executors);
    bool slabs_are_gone = slabs_vacate(memory);
    return executors_are_gone && slabs_are_gone;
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

void room_explain_lack(const struct memory *memory, uint64_t size, struct error *why)
{
    const struct error *growth_failure = &memory->slabs.growth_failure;
    const char *device_problem = growth_failure->status ? growth_failure->message : "";
    const char *disk_problem =
        tiers_have_disk(&memory->tiers) ? memory->spill.problem.message : "its disk limit is 0";
    error_set(why, TREADLE_NO_MEMORY,
              "no room for %s: the worker's memory limit is %s, and buffers hold %s%s%s%s%s",
              format_size(size).text, format_size(memory->context->options.memory_limit).text,
              format_size(memory->usage.buffer_bytes).text, *device_problem ? "; " : "",
              device_problem, *disk_problem ? "; " : "", disk_problem);
}
