/*
 * When a request does not fit, and the pool cannot grow, leases are called in, copies are spilled,
 * and empty slabs are given back, to be replaced by one of the right size.
 */
#include "common/text/units.h"
#include "worker/core/internal.h"

/* A lease is for several allocations like the one that missed. */
#define SMALLEST_LEASE (4 * MIB)
enum {
    ALLOCATIONS_PER_LEASE = 16,
    LEASES_PER_POOL = 16
};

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
        if (slabs_grow(core, size))
            return ROOM_COMING;
        if (!may_spill)
            return ROOM_LACKING;
        core->awaits_empty_slabs |= slabs_are_shrinking(core);
        if (call_in_leases(core) || slabs_are_shrinking(core))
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
    bool runs_nothing = core->lone_duty ? core->lone_duty->awaits_reservation
                                        : core->busy_share + core->admitted_count == 0;
    if (runs_nothing && core->transfer_count == 0 && is_due(core, give_up_at) &&
        !is_supplying(core)) {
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
