/*
 * The pool grows one slab at a time, up to the memory limit, or further for a task that cannot run
 * otherwise. A slab is given back in three steps:
 * the executors unmap it; the driver has peers drop their mappings, and frees it; and only then
 * does it stop counting against the limit.
 */
#include "worker/core/memory/slabs.h"

#include "worker/core/memory/memory.h"

#include <assert.h>

/* Peers map a GPU slab once and keep the mapping, so a few large slabs make transfers fast. */
#define SMALLEST_USUAL_SLAB (256 * MIB)
#define LARGEST_USUAL_SLAB (4 * GIB)
#define SLAB_GRANULARITY (2 * MIB)

/* Above a ceiling, a slab is rounded up to at least this fraction of the memory limit. */
enum {
    SMALL_SLABS_PER_POOL = 1024
};

#define GROWTH_RETRY_DELAY (500 * MILLISECOND)

static bool is_active_and_empty(const struct slab *slab)
{
    return slab->state == SLAB_ACTIVE && pool_slab_is_empty(slab->first);
}

static bool is_leaving(const struct slab *slab)
{
    return slab->state == SLAB_UNMAPPING || slab->state == SLAB_DESTROYING;
}

struct slab *slabs_get(const struct slabs *slabs, uint64_t id)
{
    list_each(slab, &slabs->all, struct slab, entry)
        if (slab->id == id)
            return slab;
    return NULL;
}

static void remove_slab(struct memory *memory, struct slab *slab)
{
    assert(memory->usage.pool_bytes >= slab->size);
    memory->usage.pool_bytes -= slab->size;
    pool_remove_slab(slab->first);
    list_remove(&slab->entry);
    free(slab);
}

void slabs_init(struct slabs *slabs)
{
    *slabs = (struct slabs){.ceiling = NO_CEILING};
    list_init(&slabs->all);
}

void slabs_free(struct memory *memory)
{
    list_each(slab, &memory->slabs.all, struct slab, entry)
        remove_slab(memory, slab);
}

/* ---- Executors' mappings ---- */

static void map_in_executor(struct slab *slab, struct executor *executor)
{
    if (!executor_uses_pool(executor))
        return;
    SEND_TO_EXECUTOR(executor, map_slab, .slab = slab->id, .size = slab->size,
                     .handle = {slab->handle, sizeof slab->handle});
    must(map_put(&executor->slabs, slab->id, slab));
}

void slabs_map_all(const struct memory *memory, struct executor *executor)
{
    const struct worker_options *options = &memory->context->options;
    if (options->is_gpu && options->host_limit > 0 && !executor->is_shell)
        SEND_TO_EXECUTOR(executor, map_slab, .slab = HOST_SLAB, .size = options->host_limit,
                         .handle = options->host_handle);
    list_each(slab, &memory->slabs.all, struct slab, entry)
        if (slab->state == SLAB_ACTIVE)
            map_in_executor(slab, executor);
}

void slabs_on_unmapped(struct executor *executor, uint64_t id)
{
    map_remove(&executor->slabs, id);
}

void slabs_on_executor_exited(struct executor *executor)
{
    map_free(&executor->slabs);
}

static bool is_mapped(const struct executors *executors, const struct slab *slab)
{
    list_each(executor, &executors->all, struct executor, entry)
        if (map_get(&executor->slabs, slab->id))
            return true;
    return false;
}

/* ---- Growing ---- */

bool slabs_are_growing(const struct slabs *slabs)
{
    list_each(slab, &slabs->all, struct slab, entry)
        if (slab->state == SLAB_CREATING)
            return true;
    return false;
}

/* A new slab usually doubles the pool. It is kept small if the device has little to spare. */
static uint64_t preferred_size(const struct memory *memory, uint64_t needed)
{
    const struct slabs *slabs = &memory->slabs;
    uint64_t pool_bytes = memory->usage.pool_bytes;
    uint64_t usual = min_u64(max_u64(pool_bytes, SMALLEST_USUAL_SLAB), LARGEST_USUAL_SLAB);
    if (slabs->growth_failure.status != TREADLE_OK)
        usual = 0;
    else if (!range_fits(pool_bytes, needed, slabs->ceiling))
        usual = memory->context->options.memory_limit / SMALL_SLABS_PER_POOL;
    return round_up(max_u64(needed, usual), SLAB_GRANULARITY);
}

static bool grow_within(struct memory *memory, uint64_t needed, uint64_t limit)
{
    struct worker_context *context = memory->context;
    struct slabs *slabs = &memory->slabs;
    if (slabs_are_growing(slabs))
        return true;
    if (!range_fits(memory->usage.pool_bytes, needed, limit))
        return false;
    if (context->now < slabs->grow_after) {
        context_wake_at(context, slabs->grow_after);
        return false;
    }

    struct slab *slab = NEW(struct slab);
    slab->id = context_new_id(context);
    slab->size = min_u64(preferred_size(memory, needed), limit - memory->usage.pool_bytes);
    slab->state = SLAB_CREATING;
    list_push_back(&slabs->all, &slab->entry);
    memory->usage.pool_bytes += slab->size;
    assert(memory->usage.pool_bytes <= context->options.task_limit);
    context_add_action(
        context, (struct worker_action){.kind = CREATE_SLAB, .id = slab->id, .size = slab->size});
    return true;
}

bool slabs_grow(struct memory *memory, uint64_t needed)
{
    uint64_t limit = min_u64(memory->context->options.memory_limit, memory->slabs.ceiling);
    return grow_within(memory, needed, limit - limit % TREADLE_ALIGNMENT);
}

bool slabs_grow_past_limit(struct memory *memory, uint64_t needed)
{
    return grow_within(memory, needed, memory->context->options.task_limit);
}

bool slabs_are_refused(const struct memory *memory)
{
    return memory->context->now < memory->slabs.grow_after;
}

void slabs_note_device_freed(struct memory *memory)
{
    memory->slabs.grow_after = 0;
    stall_retry_now(&memory->stall);
}

static void on_refused(struct memory *memory, struct slab *slab, const struct error *failure)
{
    /* The first refusal is followed at once by a try at a smaller size. */
    struct slabs *slabs = &memory->slabs;
    bool is_first = slabs->growth_failure.status == TREADLE_OK;
    slabs->grow_after = is_first ? 0 : memory->context->now + GROWTH_RETRY_DELAY;
    slabs->growth_failure = *failure;
    remove_slab(memory, slab);
}

void slabs_on_created(struct memory *memory, uint64_t id, struct span handle,
                      const struct error *failure)
{
    struct slab *slab = slabs_get(&memory->slabs, id);
    assert(slab && slab->state == SLAB_CREATING);
    if (failure) {
        on_refused(memory, slab, failure);
        return;
    }
    memory->slabs.growth_failure.status = TREADLE_OK;
    slab->state = SLAB_ACTIVE;
    slab->empty_since = NEVER;
    slab->first = pool_add_slab(&memory->pool, id, slab->size);
    memcpy(slab->handle, handle.data, min_u64(handle.size, sizeof slab->handle));
    list_each(executor, &memory->executors->all, struct executor, entry)
        if (executor->state == EXECUTOR_RUNNING || executor->in_flight > 0) /* as an actor ends */
            map_in_executor(slab, executor);
}

/* ---- Shrinking ---- */

/* Whether the pool has a slab that is empty, or one that is on its way in or out. */
static bool has_unused_slab(const struct slabs *slabs)
{
    list_each(slab, &slabs->all, struct slab, entry)
        if (slab->state != SLAB_ACTIVE || pool_slab_is_empty(slab->first))
            return true;
    return false;
}

bool slabs_make_way(struct slabs *slabs)
{
    if (!has_unused_slab(slabs))
        return false;
    slabs->must_release_empty = true;
    return true;
}

bool slabs_release_empty(struct memory *memory)
{
    list_each(slab, &memory->slabs.all, struct slab, entry)
        if (is_active_and_empty(slab))
            memory->slabs.must_release_empty = true;
    return memory->slabs.must_release_empty;
}

bool slabs_await_leaving(struct memory *memory)
{
    struct worker_context *context = memory->context;
    bool is_waiting = false;
    list_each(slab, &memory->slabs.all, struct slab, entry) {
        uint64_t give_up_at = time_after(slab->leaving_since, context->options.memory_timeout);
        if (is_leaving(slab) && context->now < give_up_at) {
            context_wake_at(context, give_up_at);
            is_waiting = true;
        }
    }
    return is_waiting;
}

static void start_unmapping(struct memory *memory, struct slab *slab)
{
    assert(is_active_and_empty(slab));
    pool_remove_slab(slab->first);
    slab->first = NULL;
    slab->state = SLAB_UNMAPPING;
    slab->leaving_since = memory->context->now;
    list_each(executor, &memory->executors->all, struct executor, entry)
        if (map_get(&executor->slabs, slab->id))
            SEND_TO_EXECUTOR(executor, unmap_slab, .slab = slab->id);
}

static void release_if_due(struct memory *memory, struct slab *slab)
{
    struct worker_context *context = memory->context;
    if (!pool_slab_is_empty(slab->first)) {
        slab->empty_since = NEVER;
        return;
    }
    slab->empty_since = min_u64(slab->empty_since, context->now);
    uint64_t release_at = time_after(slab->empty_since, context->options.idle_timeout);
    if (memory->slabs.must_release_empty || context->now >= release_at)
        start_unmapping(memory, slab);
    else
        context_wake_at(context, release_at);
}

void slabs_run(struct memory *memory)
{
    struct worker_context *context = memory->context;
    struct slabs *slabs = &memory->slabs;
    list_each(slab, &slabs->all, struct slab, entry) {
        if (slab->state == SLAB_ACTIVE)
            release_if_due(memory, slab);
        if (slab->state == SLAB_UNMAPPING && !is_mapped(memory->executors, slab)) {
            slab->state = SLAB_DESTROYING;
            context_add_action(context,
                               (struct worker_action){.kind = DESTROY_SLAB, .id = slab->id});
        }
    }

    /* A waiter expects an empty slab to go, but that slab is in use again, so no event is due. */
    if (slabs->must_release_empty && !has_unused_slab(slabs))
        context_wake_at(context, context->now);
    slabs->must_release_empty = false;
}

void slabs_on_destroyed(struct memory *memory, uint64_t id)
{
    struct slab *slab = slabs_get(&memory->slabs, id);
    assert(slab && slab->state == SLAB_DESTROYING);
    remove_slab(memory, slab);
    slabs_note_device_freed(memory);
}
