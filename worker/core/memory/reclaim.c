/*
 * The worker cannot tell how much of the GPU a cache or an executor holds. So it takes one step at
 * a time, waits for that step to end, and has the driver measure what is free before the next.
 */
#include "worker/core/memory/reclaim.h"

#include "common/text/units.h"
#include "worker/core/executors/lifecycle.h"
#include "worker/core/executors/trim.h"
#include "worker/core/memory/memory.h"
#include "worker/core/memory/retained_blocks.h"

#include <stdio.h>

#define FRUITLESS_ROUND_DELAY (30 * SECOND)

/* A CUDA context takes less than this fraction of a GPU. */
enum {
    CONTEXTS_PER_DEVICE = 32
};

/* ---- Measuring ---- */

bool reclaim_measure(struct memory *memory)
{
    struct reclaim *reclaim = &memory->reclaim;
    if (!reclaim->is_measured && !reclaim->is_measuring) {
        reclaim->is_measuring = true;
        context_add_action(memory->context, (struct worker_action){.kind = MEASURE_DEVICE});
    }
    return reclaim->is_measured;
}

void reclaim_on_measured(struct reclaim *reclaim, uint64_t free_bytes, uint64_t foreign_bytes)
{
    reclaim->is_measuring = false;
    reclaim->is_measured = true;
    reclaim->free_bytes = free_bytes;
    reclaim->foreign_bytes = foreign_bytes;
}

struct device_description reclaim_describe_device(const struct memory *memory)
{
    const struct reclaim *reclaim = &memory->reclaim;
    uint64_t total = memory->context->options.device_bytes;
    uint64_t known = reclaim->free_bytes + memory->usage.pool_bytes + reclaim->foreign_bytes;
    uint64_t rest = total - min_u64(total, known);

    char others[64] = " together with any other programs";
    if (reclaim->foreign_bytes > 0)
        snprintf(others, sizeof others, ", other programs hold %s",
                 format_size(reclaim->foreign_bytes).text);
    struct device_description description;
    snprintf(
        description.text, sizeof description.text,
        "of the GPU's %s, the worker's pool holds %s, its context and its executors hold %s%s, "
        "and %s is free",
        format_size(total).text, format_size(memory->usage.pool_bytes).text, format_size(rest).text,
        others, format_size(reclaim->free_bytes).text);
    return description;
}

/* ---- Shrinking the pool ---- */

static void note_progress(struct memory *memory)
{
    struct worker_context *context = memory->context;
    memory->reclaim.give_up_at = time_after(context->now, context->options.memory_timeout);
}

/* Returns true while a transfer or a move may be pinning some block. */
static bool await_pins(struct memory *memory)
{
    return memory->spill.move_count > 0 || pins_await_release(memory);
}

/* Takes a step towards giving `bytes` of the pool back. Returns false if there is none to take. */
static bool shrink_pool(struct memory *memory, uint64_t bytes)
{
    if (memory->usage.pool_bytes == 0)
        return false;
    if (executors_recall_leases(memory->executors) &&
        context_wait_until(memory->context, memory->reclaim.give_up_at))
        return true;
    if (!evacuation_advance(memory, bytes))
        return await_pins(memory);
    note_progress(memory);
    return true;
}

/*
 * Returns true while memory that has been asked for is still on its way back. It also waits for a
 * slab that is being created, which can be given back only once it exists.
 */
static bool await_last_step(struct memory *memory)
{
    if (slabs_are_growing(&memory->slabs))
        return true;
    if (memory->evacuation.slab && shrink_pool(memory, 1))
        return true;
    return lifecycle_is_any_leaving(memory->executors) || slabs_await_leaving(memory);
}

/* ---- For a task or a command ---- */

void reclaim_begin(struct memory *memory)
{
    memory->reclaim.is_retiring = false;
    memory->reclaim.has_retiring_helped = false;
    note_progress(memory);
    evacuation_reset(memory);
}

static bool retire_one(struct memory *memory, const struct task_function *spared)
{
    if (!lifecycle_retire_one(memory->executors, spared))
        return false;
    memory->reclaim.is_retiring = true;
    memory->reclaim.free_before_exit = memory->reclaim.free_bytes;
    return true;
}

static void judge_retirement(struct memory *memory)
{
    struct reclaim *reclaim = &memory->reclaim;
    uint64_t context_bound = memory->context->options.device_bytes / CONTEXTS_PER_DEVICE;
    if (reclaim->is_retiring && reclaim->free_bytes > reclaim->free_before_exit + context_bound)
        reclaim->has_retiring_helped = true;
    reclaim->is_retiring = false;
}

enum reclaim_result reclaim_free_bytes(struct memory *memory, uint64_t *wanted, uint64_t least,
                                       const struct task_function *spared)
{
    if (trim_executors(memory->executors, NULL) || await_last_step(memory) ||
        !reclaim_measure(memory))
        return RECLAIM_PENDING;
    judge_retirement(memory);
    uint64_t free_bytes = memory->reclaim.free_bytes;
    if (free_bytes >= *wanted)
        return RECLAIM_DONE;
    if (slabs_release_empty(memory) || retire_one(memory, spared))
        return RECLAIM_PENDING;

    /* What an empty pool would not free is held by other programs, or by the task's executor. */
    uint64_t attainable = free_bytes + memory->usage.pool_bytes;
    if (least > attainable && lifecycle_retire_one(memory->executors, NULL))
        return RECLAIM_PENDING;
    if (*wanted > attainable && least <= attainable)
        *wanted = (least + attainable) / 2;
    if (free_bytes >= *wanted)
        return RECLAIM_DONE;
    return shrink_pool(memory, *wanted - free_bytes) ? RECLAIM_PENDING : RECLAIM_SHORT;
}

bool reclaim_to_terms(struct memory *memory, struct headroom_terms terms,
                      const struct task_function *spared)
{
    if (terms.retires_executors)
        lifecycle_retire_idle(memory->executors, spared);
    if (trim_executors(memory->executors, spared) || await_last_step(memory))
        return false;
    if (memory->usage.pool_bytes <= terms.pool_bytes)
        return true;
    if (slabs_release_empty(memory))
        return false;
    return !shrink_pool(memory, memory->usage.pool_bytes - terms.pool_bytes);
}

/* ---- For others ---- */

bool reclaim_unused(struct memory *memory)
{
    bool has_executors = lifecycle_retire_idle(memory->executors, NULL);
    bool has_slabs = slabs_release_empty(memory) || slabs_await_leaving(memory);
    return !has_executors && !has_slabs;
}

static bool is_gpu_full(const struct memory *memory)
{
    return memory->context->options.is_gpu && slabs_are_refused(memory);
}

bool reclaim_may_need_executors(const struct memory *memory)
{
    if (!memory->context->options.is_gpu)
        return false;
    list_each(executor, &memory->executors->all, struct executor, entry)
        if (executor->retained_blocks.count > 0)
            return true;
    return slabs_are_refused(memory);
}

/*
 * If another program has filled the device, the pool is refused whatever the executors give up. So
 * after a round that has not helped, they are left in peace for a while, and replicas are spilled.
 */
bool reclaim_for_pool(struct memory *memory, const struct task_function *spared)
{
    struct worker_context *context = memory->context;
    struct executors *executors = memory->executors;
    if (!is_gpu_full(memory) || context->now < memory->reclaim.next_round_at)
        return false;
    if (trim_executors(executors, NULL) || lifecycle_is_any_leaving(executors) ||
        lifecycle_retire_one(executors, spared))
        return true;
    memory->reclaim.next_round_at = time_after(context->now, FRUITLESS_ROUND_DELAY);
    return false;
}

bool reclaim_for_pool_at_any_cost(struct memory *memory)
{
    struct executors *executors = memory->executors;
    bool is_refused = is_gpu_full(memory);
    list_each(executor, &executors->all, struct executor, entry) {
        bool may_help =
            executor->retained_blocks.count > 0 || (is_refused && executor_uses_pool(executor));
        if (!may_help)
            continue;
        if (trim_executors(executors, NULL) || executor_is_leaving(executor))
            return true;
        if (executor_is_idle(executor)) {
            lifecycle_retire(executors, executor);
            return true;
        }
    }
    return is_refused && !reclaim_measure(memory); /* so that a refusal can be explained */
}

bool reclaim_for_host_at_any_cost(struct memory *memory)
{
    list_each(executor, &memory->executors->all, struct executor, entry) {
        if (!retained_blocks_use_host_memory(executor))
            continue;
        if (executor_is_idle(executor))
            lifecycle_retire(memory->executors, executor);
        if (executor_is_leaving(executor))
            return true;
    }
    return false;
}
