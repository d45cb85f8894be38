/*
 * The pool grows by slabs, up to the limit. When a request does not fit even so, leases are called
 * in and empty slabs are given back, to be replaced by one of the right size.
 *
 * A slab is given back in three steps: executors unmap it, the driver has peers drop their mappings
 * and frees it, and only then does it stop counting against the limit.
 */
#include "common/units.h"
#include "worker/core/state.h"

/* Peers map a GPU slab once and keep the mapping, so a few large slabs are what makes them fast. */
#define SMALLEST_SLAB (256 * MIB)
#define LARGEST_USUAL_SLAB (4 * GIB)
#define SLAB_GRAIN (2 * MIB)

/* A lease is for several allocations like the one that missed. */
#define SMALLEST_LEASE (4 * MIB)
enum {
    ALLOCATIONS_PER_LEASE = 16,
    LEASES_PER_POOL = 16
};

#define GROWTH_RETRY (500 * MILLISECOND)

/* ---- Slabs ---- */

static struct slab *slab_by_id(const struct worker_core *core, uint64_t id)
{
    list_each(slab, &core->slabs, struct slab, entry)
        if (slab->id == id)
            return slab;
    return NULL;
}

static void share(struct slab *slab, struct executor *executor)
{
    COMMAND(executor, map_slab, slab->id, slab->size, {slab->handle, sizeof slab->handle});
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
    core->last_movement = core->now;
    core->grow_after = 0;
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

/* True if a slab that will hold `needed` is on its way, or one that might. */
static bool grow(struct worker_core *core, uint64_t needed)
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
    list_each(executor, &core->executors, struct executor, entry)
        if (map_get(&executor->slabs, slab->id))
            COMMAND(executor, unmap_slab, slab->id);
}

static bool is_mapped(const struct worker_core *core, const struct slab *slab)
{
    list_each(executor, &core->executors, struct executor, entry)
        if (map_get(&executor->slabs, slab->id))
            return true;
    return false;
}

static void tend(struct worker_core *core, struct slab *slab, bool is_short_of_room)
{
    if (slab->state == SLAB_ACTIVE) {
        bool is_empty = pool_slab_is_empty(slab->first);
        slab->empty_since = is_empty ? min_u64(slab->empty_since, core->now) : NEVER;
        if (is_empty && (is_short_of_room ||
                         is_due(core, time_after(slab->empty_since, core->options.idle_timeout))))
            retire(core, slab);
    }
    if (slab->state == SLAB_UNMAPPING && !is_mapped(core, slab)) {
        slab->state = SLAB_DESTROYING;
        act(core, (struct worker_action){.kind = DESTROY_SLAB, .id = slab->id});
    }
}

/* ---- Requests ---- */

void memory_request(struct worker_core *core, struct request *request)
{
    if (list_is_empty(&core->requests))
        core->last_movement = core->now;
    list_move_back(&core->requests, &request->entry);
}

static struct block *allocate(struct worker_core *core, const struct request *request)
{
    uint64_t size = request->size;
    if (request->is_lease) {
        uint64_t ample = min_u64(max_u64(ALLOCATIONS_PER_LEASE * size, SMALLEST_LEASE),
                                 core->options.memory_limit / LEASES_PER_POOL);
        for (; ample > size; ample /= 4) {
            struct block *block = pool_alloc(&core->pool, ample);
            if (block)
                return block;
        }
    }
    return pool_alloc(&core->pool, size);
}

/* A running task may yet free something, however long it takes. */
static bool is_hopeless(struct worker_core *core)
{
    list_each(executor, &core->executors, struct executor, entry)
        if (in_flight(executor) > 0)
            return false;
    return is_due(core, time_after(core->last_movement, core->options.memory_timeout));
}

static void refuse(struct worker_core *core, struct request *request)
{
    struct error why;
    bool device_refused = core->growth_failure.status != TREADLE_OK;
    error_set(&why, TREADLE_NO_MEMORY,
              "no room for %s: the worker's memory limit is %s, and buffers hold %s%s%s",
              format_size(request->size).text, format_size(core->options.memory_limit).text,
              format_size(core->usage.buffer_bytes).text, device_refused ? "; " : "",
              device_refused ? core->growth_failure.message : "");
    request->refused(core, request, &why);
}

/* Returns whether some request has to wait for room that only others can make. */
static bool serve_requests(struct worker_core *core)
{
    struct list unseen;
    list_init(&unseen);
    list_append_all(&unseen, &core->requests);

    bool is_short_of_room = false;
    for (struct request *request; (request = list_pop(&unseen, struct request, entry));) {
        bool can_fit = request->size <= core->options.memory_limit;
        struct block *block = can_fit ? allocate(core, request) : NULL;
        if (block) {
            core->last_movement = core->now;
            request->granted(core, request, block);
        } else if (can_fit && grow(core, block_size_for(request->size))) {
            list_push_back(&core->requests, &request->entry);
        } else if (can_fit && !request->is_lease && !is_hopeless(core)) {
            list_push_back(&core->requests, &request->entry);
            is_short_of_room = true;
        } else {
            refuse(core, request);
            core->deadline = core->now; /* that may have freed something */
        }
    }
    return is_short_of_room;
}

void memory_run(struct worker_core *core)
{
    bool is_short_of_room = serve_requests(core);
    list_each(executor, &core->executors, struct executor, entry) {
        if (is_short_of_room && executor->lease && !executor->is_ending_lease) {
            COMMAND(executor, end_lease, );
            executor->is_ending_lease = true;
        }
    }
    list_each(slab, &core->slabs, struct slab, entry)
        tend(core, slab, is_short_of_room);
}
