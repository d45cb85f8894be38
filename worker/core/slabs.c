/*
 * The pool grows by slabs, up to the limit. One is given back in three steps: executors unmap it,
 * the driver has peers drop their mappings and frees it, and only then does it stop counting.
 */
#include "worker/core/internal.h"

/* Peers map a GPU slab once and keep the mapping, so a few large slabs are what makes them fast. */
#define SMALLEST_SLAB (256 * MIB)
#define LARGEST_USUAL_SLAB (4 * GIB)
#define SLAB_GRAIN (2 * MIB)

#define GROWTH_RETRY (500 * MILLISECOND)

/* A busy executor or a frozen peer can keep a slab mapped for any length of time. */
#define SHED_PATIENCE (2 * SECOND)

static struct slab *slab_by_id(const struct worker_core *core, uint64_t id)
{
    list_each(slab, &core->slabs, struct slab, entry)
        if (slab->id == id)
            return slab;
    return NULL;
}

static void share(struct slab *slab, struct executor *executor)
{
    if (executor->is_shell)
        return;
    COMMAND(executor, map_slab, .slab = slab->id, .size = slab->size,
            .handle = {slab->handle, sizeof slab->handle});
    must(map_put(&executor->slabs, slab->id, slab));
}

void slabs_share(struct worker_core *core, struct executor *executor)
{
    list_each(slab, &core->slabs, struct slab, entry)
        if (slab->state == SLAB_ACTIVE)
            share(slab, executor);
}

static void forget(struct worker_core *core, struct slab *slab)
{
    if (slab->first)
        pool_remove_slab(slab->first);
    core->usage.pool_bytes -= slab->size;
    list_remove(&slab->entry);
    free(slab);
}

void slab_created(struct worker_core *core, uint64_t id, struct span handle,
                  const struct error *failure)
{
    struct slab *slab = slab_by_id(core, id);
    if (failure) {
        /* The first refusal is followed at once by a try at no more than is needed. */
        core->grow_after = core->growth_failure.status ? core->now + GROWTH_RETRY : 0;
        core->growth_failure = *failure;
        forget(core, slab);
        return;
    }
    core->growth_failure.status = TREADLE_OK;
    slab->state = SLAB_ACTIVE;
    slab->empty_since = NEVER;
    slab->first = pool_add_slab(&core->pool, id, slab->size);
    memcpy(slab->handle, handle.data, min_u64(handle.size, sizeof slab->handle));
    list_each(executor, &core->executors, struct executor, entry)
        if (executor->state == EXECUTOR_RUNNING)
            share(slab, executor);
}

void slab_destroyed(struct worker_core *core, uint64_t id)
{
    forget(core, slab_by_id(core, id));
    core->unpark_at = core->grow_after = 0;
}

void slabs_free(struct worker_core *core)
{
    list_each(slab, &core->slabs, struct slab, entry)
        forget(core, slab);
}

static bool is_growing(const struct worker_core *core)
{
    list_each(slab, &core->slabs, struct slab, entry)
        if (slab->state == SLAB_CREATING)
            return true;
    return false;
}

bool slabs_grow(struct worker_core *core, uint64_t needed)
{
    uint64_t room = core->options.memory_limit - core->usage.pool_bytes;
    if (is_growing(core))
        return true;
    if (needed > room || !is_due(core, core->grow_after))
        return false;

    uint64_t usual = min_u64(max_u64(core->usage.pool_bytes, SMALLEST_SLAB), LARGEST_USUAL_SLAB);
    uint64_t size = core->growth_failure.status ? needed : max_u64(needed, usual);
    struct slab *slab = NEW(struct slab);
    *slab = (struct slab){.id = ++core->last_id, .size = min_u64(round_up(size, SLAB_GRAIN), room)};
    list_push_back(&core->slabs, &slab->entry);
    core->usage.pool_bytes += slab->size;
    act(core, (struct worker_action){.kind = CREATE_SLAB, .id = slab->id, .size = slab->size});
    return true;
}

static void retire(struct worker_core *core, struct slab *slab)
{
    pool_remove_slab(slab->first);
    slab->first = NULL;
    slab->state = SLAB_UNMAPPING;
    slab->empty_since = core->now; /* from here on, since it began to leave */
    list_each(executor, &core->executors, struct executor, entry)
        if (map_get(&executor->slabs, slab->id))
            COMMAND(executor, unmap_slab, .slab = slab->id);
}

static bool is_mapped(const struct worker_core *core, const struct slab *slab)
{
    list_each(executor, &core->executors, struct executor, entry)
        if (map_get(&executor->slabs, slab->id))
            return true;
    return false;
}

static void tend(struct worker_core *core, struct slab *slab)
{
    if (slab->state == SLAB_ACTIVE) {
        bool is_empty = pool_slab_is_empty(slab->first);
        slab->empty_since = is_empty ? min_u64(slab->empty_since, core->now) : NEVER;
        if ((is_empty && core->awaits_empty_slabs) ||
            is_due(core, time_after(slab->empty_since, core->options.idle_timeout)))
            retire(core, slab);
    }
    if (slab->state == SLAB_UNMAPPING && !is_mapped(core, slab)) {
        slab->state = SLAB_DESTROYING;
        act(core, (struct worker_action){.kind = DESTROY_SLAB, .id = slab->id});
    }
}

bool slabs_are_shrinking(const struct worker_core *core)
{
    list_each(slab, &core->slabs, struct slab, entry)
        if (slab->state != SLAB_ACTIVE || pool_slab_is_empty(slab->first))
            return true;
    return false;
}

bool slabs_shed(struct worker_core *core)
{
    bool is_done = true;
    list_each(slab, &core->slabs, struct slab, entry) {
        if (slab->state == SLAB_ACTIVE && pool_slab_is_empty(slab->first)) {
            core->awaits_empty_slabs = true;
            is_done = false;
        } else if (slab->state > SLAB_ACTIVE) {
            is_done &= is_due(core, slab->empty_since + SHED_PATIENCE);
        }
    }
    return is_done;
}

/* Empty slabs go only now, since one may have just been made for a duty that was served later. */
void slabs_run(struct worker_core *core)
{
    list_each(slab, &core->slabs, struct slab, entry)
        tend(core, slab);
    if (core->awaits_empty_slabs && !slabs_are_shrinking(core))
        core->deadline = core->now;
    core->awaits_empty_slabs = false;
    core->was_waiting = !list_is_empty(&core->requests) || !list_is_empty(&core->queue) ||
                        !list_is_empty(&core->parked);
}
