/*
 * What a task needs of a worker, apart from memory, and whether a given worker meets that. A new
 * kind of need is a field here, which needs_read() fills in and needs_obstacle() tests.
 */
#pragma once

#include "scheduler/core/model/resources.h"
#include "scheduler/core/model/worker.h"

#include <treadle/treadle.h>

struct needs {
    treadle_device device;
    uint64_t share;       /* of a worker, in parts of WHOLE_SHARE; 0 for the worker's default */
    uint64_t gpus;        /* how many whole workers of one host it takes, if more than one; or 0 */
    VEC(char *) workers;  /* the names of the only workers that may run it; empty for any */
    uint64_t ranks;       /* the size of its group, or 0 */
    bool is_one_per_host; /* each rank of that has a host of its own */
    struct resources resources;
    struct host_amounts host; /* what it has asked for; see needs_held_on() */

    uint64_t bound_worker; /* if there is one name: the id of the worker that last had it */
};

/*
 * Fills zeroed `needs` from an encoded `needs` message, or from no bytes for a task that has no
 * needs. `lacks_cpu_version` says that the task's function runs only on a GPU. The caller frees
 * `needs` even if this fails.
 */
bool needs_read(struct needs *needs, struct span encoded, bool lacks_cpu_version,
                struct error *err);

void needs_free(struct needs *needs);

/* Whether the task would run on that worker's cores, beside the work of its GPU. */
static inline bool needs_make_cpu_task(const struct needs *needs, const struct worker *worker)
{
    return needs->device == TREADLE_CPU_WORKER && worker->is_gpu;
}

/* What the task would run on, on that worker. */
static inline enum processor needs_processor_on(const struct needs *needs,
                                                const struct worker *worker)
{
    return needs->device == TREADLE_CPU_WORKER ? PROCESSOR_CPU : worker_processor(worker);
}

/* What the task would hold of that worker's host. Beside a GPU, it holds at least one core. */
static inline struct host_amounts needs_held_on(const struct needs *needs,
                                                const struct worker *worker)
{
    struct host_amounts held = needs->host;
    if (held.cpus == 0 && needs_make_cpu_task(needs, worker))
        held.cpus = 1;
    return held;
}

/* Whether the task would take anything there that the host's other workers could use. */
static inline bool needs_draw_on_host(const struct needs *needs, const struct worker *worker)
{
    return needs->gpus || !host_amounts_are_zero(needs_held_on(needs, worker));
}

/*
 * What keeps a worker from running a task, from the worst obstacle to the least. The order decides
 * which workers a need applies to, and whether a task waits for it.
 */
enum obstacle {
    /* These rule out a worker, even as a member of a gang. */
    OBSTACLE_NAME, /* the task names other workers */
    OBSTACLE_DEVICE,

    /* From here on, they apply only to the worker that runs the task. */
    OBSTACLE_RESOURCE_LACKING,
    OBSTACLE_CORES_LACKING,
    OBSTACLE_RAM_LACKING,

    /* From here on, they go away as other tasks end. */
    OBSTACLE_RESOURCE_IN_USE,
    OBSTACLE_RAM_IN_USE,
    OBSTACLE_SHARE_KEPT, /* by actors that have been given shares */
    OBSTACLE_CORES_IN_USE,

    OBSTACLE_NONE
};

/*
 * Returns the worst obstacle. If that is about a resource, and `resource` is not NULL, `*resource`
 * is set to the need that is not met.
 */
enum obstacle needs_obstacle(const struct needs *needs, const struct worker *worker,
                             const struct resource **resource);

static inline bool needs_are_met_now(const struct needs *needs, const struct worker *worker)
{
    return needs_obstacle(needs, worker, NULL) == OBSTACLE_NONE;
}

/* Whether the worker would meet the needs if it ran nothing else. */
static inline bool needs_can_be_met(const struct needs *needs, const struct worker *worker)
{
    return needs_obstacle(needs, worker, NULL) >= OBSTACLE_RESOURCE_IN_USE;
}

/*
 * Whether the worker would meet the needs once its running attempts had ended. Those that stand
 * aside may never end, or only after this very task, so no task waits in line for what they keep.
 */
bool needs_are_in_reach(const struct needs *needs, const struct worker *worker);

/* Whether the worker could lend its GPU to the task, as a member of the task's gang. */
static inline bool needs_allow_gang_member(const struct needs *needs, const struct worker *worker)
{
    return needs_obstacle(needs, worker, NULL) >= OBSTACLE_RESOURCE_LACKING;
}

/* Whether the task is bound to one named worker, and so has no choice of where to run. */
static inline bool needs_are_bound(const struct needs *needs)
{
    return needs->workers.count == 1;
}

/*
 * Whether the worker accepts new tasks with these needs. A worker that is paused or suspended still
 * accepts tasks that are bound to it, since they could run nowhere else. A worker pauses only for
 * the sake of its GPU, so it also still accepts CPU tasks.
 */
static inline bool needs_are_accepted(const struct needs *needs, const struct worker *worker)
{
    if (worker_is_available(worker))
        return true;
    if (worker->availability.is_draining)
        return false;
    return needs_are_bound(needs) ||
           (needs_make_cpu_task(needs, worker) && !worker->availability.suspended_for);
}

/* The share of that worker which the task would take or, beside a GPU, of that worker's cores. */
static inline uint64_t needs_share_on(const struct needs *needs, const struct worker *worker)
{
    if (needs_make_cpu_task(needs, worker))
        return max_u64(needs_held_on(needs, worker).cpus * WHOLE_SHARE / worker->member.offer.cpus,
                       1);
    return needs->share ? needs->share : worker->default_share;
}
