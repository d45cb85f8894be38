/*
 * The pool grows by slabs, up to the limit. When a request does not fit even so, leases are called
 * in, copies are spilled, and empty slabs are given back, to be replaced by one of the right size.
 *
 * A slab is given back in three steps: executors unmap it, the driver has peers drop their mappings
 * and frees it, and only then does it stop counting against the limit.
 */
#include "common/units.h"
#include "worker/core/internal.h"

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

/* A busy executor or a frozen peer can keep a slab mapped for any length of time. */
#define SHED_PATIENCE (2 * SECOND)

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
    if (executor->is_shell)
        return;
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
    slab->empty_since = core->now; /* from here on, since it began to leave */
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

/* Whether a slab is being given back, or may be at once. */
static bool is_shrinking(const struct worker_core *core)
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
    if (core->awaits_empty_slabs && !is_shrinking(core))
        core->deadline = core->now;
    core->awaits_empty_slabs = false;
    core->was_waiting = !list_is_empty(&core->requests) || !list_is_empty(&core->queue) ||
                        !list_is_empty(&core->parked);
}

/* ---- Finding room ---- */

/* True if one will come back soon, since its executor is idle. */
static bool call_in_leases(struct worker_core *core)
{
    bool is_prompt = false;
    list_each(executor, &core->executors, struct executor, entry) {
        if (executor->lease && !executor->is_ending_lease)
            COMMAND(executor, end_lease, );
        executor->is_ending_lease = executor->lease != NULL;
        is_prompt |= executor->lease && executor->in_flight == 0;
    }
    return is_prompt;
}

enum prospect memory_find(struct worker_core *core, uint64_t size, bool may_spill,
                          struct block **block)
{
    size = block_size_for(size);
    while (!(*block = pool_alloc(&core->pool, size))) {
        if (grow(core, size))
            return ROOM_COMING;
        if (!may_spill)
            return ROOM_LACKING;
        core->awaits_empty_slabs |= is_shrinking(core);
        if (call_in_leases(core) || is_shrinking(core))
            return ROOM_COMING;

        /*
         * If there is room enough, but in pieces, copies leave a few at a time until pieces meet.
         */
        uint64_t batch =
            max_u64(size / 8, min_u64(core->options.memory_limit / 64, SMALLEST_LEASE));
        uint64_t unused = core->usage.pool_bytes - core->usage.buffer_bytes;
        if (!spill_out(core, max_u64(size - min_u64(size, unused), batch)))
            return core->spill.move_count > 0 ? ROOM_COMING : ROOM_LACKING;
    }
    return ROOM_FOUND;
}

static void explain_lack(const struct worker_core *core, uint64_t size, struct error *why)
{
    const char *device = core->growth_failure.status ? core->growth_failure.message : "";
    const char *disk = core->spill.disk.first ? core->spill.problem.message : "its disk limit is 0";
    error_set(why, TREADLE_NO_MEMORY,
              "no room for %s: the worker's memory limit is %s, and buffers hold %s%s%s%s%s",
              format_size(size).text, format_size(core->options.memory_limit).text,
              format_size(core->usage.buffer_bytes).text, *device ? "; " : "", device,
              *disk ? "; " : "", disk);
}

/* Such a duty is about to run or to let go, and nothing else may prompt another look. */
static bool is_supplying(struct worker_core *core)
{
    const struct duty *first = list_first(&core->queue, struct duty, entry);
    return first && first->stage == DUTY_PINNING && !is_due(core, core->now + SECOND);
}

/*
 * A running task or transfer may yet free something, however long it takes. Those that come soon
 * after a refusal do not each wait all over again.
 */
bool memory_is_hopeless(struct worker_core *core, uint64_t size, struct error *why)
{
    core->stuck_since = min_u64(core->stuck_since, core->now);
    uint64_t give_up_at = time_after(core->stuck_since, core->options.memory_timeout);
    if (core->busy_share + core->admitted_count + core->transfer_count == 0 &&
        is_due(core, give_up_at) && !is_supplying(core)) {
        core->last_refusal = core->now;
        explain_lack(core, size, why);
        return true;
    }
    uint64_t retries[] = {give_up_at, core->grow_after, core->spill.write_after};
    for (size_t i = 0; i < COUNT_OF(retries); i++)
        if (retries[i] > core->now)
            core->unpark_at = min_u64(core->unpark_at, retries[i]);
    return false;
}

/* ---- Requests ---- */

void memory_request(struct worker_core *core, struct request *request)
{
    list_move_back(&core->requests, &request->entry);
}

static struct block *ample_lease(struct worker_core *core, uint64_t size)
{
    uint64_t ample = min_u64(max_u64(ALLOCATIONS_PER_LEASE * size, SMALLEST_LEASE),
                             core->options.memory_limit / LEASES_PER_POOL);
    struct block *block = NULL;
    for (; !block && ample > size; ample /= 4)
        block = pool_alloc(&core->pool, ample);
    return block;
}

/* False if it goes on waiting. */
static bool serve(struct worker_core *core, struct request *request)
{
    struct error why;
    struct block *block = request->is_lease ? ample_lease(core, request->size) : NULL;
    bool can_fit = request->size <= core->options.memory_limit;
    enum prospect prospect = block     ? ROOM_FOUND
                             : can_fit ? memory_find(core, request->size, true, &block)
                                       : ROOM_LACKING;
    if (prospect == ROOM_COMING ||
        (!block && can_fit && !request->is_lease && !memory_is_hopeless(core, request->size, &why)))
        return false;
    if (block) {
        request->granted(core, request, block);
    } else {
        explain_lack(core, request->size, &why);
        request->refused(core, request, &why);
    }
    return true;
}

void requests_run(struct worker_core *core)
{
    if (!core->was_waiting && core->now > core->last_refusal + SECOND)
        core->stuck_since = NEVER;

    struct list unseen;
    list_init(&unseen);
    list_append_all(&unseen, &core->requests);
    for (struct request *request; (request = list_pop(&unseen, struct request, entry));)
        if (!serve(core, request))
            list_push_back(&core->requests, &request->entry);
}
