/*
 * Takes back GPU memory that nothing is using, in the order of what its loss costs: libraries'
 * caches and empty slabs, then idle executors, and then the slabs that hold replicas, which are
 * spilled.
 *
 * All of that takes several turns. So a caller calls its function at the end of each turn until
 * that is done, and each step that is pending ends in an event or a deadline. Where a function
 * takes `spared`, the executors that can run that function are left alone for as long as possible.
 */
#pragma once

#include "worker/core/model/definitions.h"

struct memory;

/* A zeroed one is ready for use. */
struct reclaim {
    bool is_measured;       /* the next two fields are fresh, which lasts for one turn */
    bool is_measuring;      /* the driver has been asked for them */
    uint64_t free_bytes;    /* of the device */
    uint64_t foreign_bytes; /* that other programs hold, or 0 if that is not known */

    uint64_t give_up_at;       /* the end of the wait for leases */
    uint64_t free_before_exit; /* while an executor retires, `free_bytes` from before that */
    bool is_retiring;
    bool has_retiring_helped; /* since reclaim_begin(), one has freed much more than its context */
    uint64_t next_round_at;   /* when reclaim_for_pool() may next disturb the executors */
};

/* ---- Measuring ---- */

/* Returns true if `free_bytes` is fresh. Otherwise it will be in the next turn. */
bool reclaim_measure(struct memory *memory);

void reclaim_on_measured(struct reclaim *reclaim, uint64_t free_bytes, uint64_t foreign_bytes);

struct device_description {
    char text[256];
};

/* Says who holds how much of the GPU, as it was last measured. */
struct device_description reclaim_describe_device(const struct memory *memory);

/* Call it at the end of each turn. */
static inline void reclaim_end_turn(struct reclaim *reclaim)
{
    reclaim->is_measured = false;
}

/* ---- For a task or a command. Nothing may run, or allocate from the pool, meanwhile. ---- */

enum reclaim_result {
    RECLAIM_PENDING,
    RECLAIM_DONE,
    RECLAIM_SHORT, /* There is nothing more to take. */
};

/* Call it once before the calls of either of the next two functions. */
void reclaim_begin(struct memory *memory);

/*
 * Works towards `*wanted` free bytes on the device. If that is out of reach, it lowers `*wanted`,
 * but not below `least`. Unless the result is pending, `free_bytes` is fresh.
 */
enum reclaim_result reclaim_free_bytes(struct memory *memory, uint64_t *wanted, uint64_t least,
                                       const struct task_function *spared);

/* Works towards `terms`, with no measuring. Returns true once they are met, or cannot be. */
bool reclaim_to_terms(struct memory *memory, struct headroom_terms terms,
                      const struct task_function *spared);

/* ---- For others ---- */

/* Takes back the idle executors and the empty slabs. Returns true once they have gone. */
bool reclaim_unused(struct memory *memory);

/*
 * Whether a GPU worker's executors may be holding the room that its pool lacks: outside the pool,
 * or in blocks that they retain.
 */
bool reclaim_may_need_executors(const struct memory *memory);

/* For a pool that the device refuses to let grow. Returns true if memory is on its way back. */
bool reclaim_for_pool(struct memory *memory, const struct task_function *spared);

/*
 * The same as a last resort, which spares no executor. It also takes back the blocks of the pool
 * that idle executors retain.
 */
bool reclaim_for_pool_at_any_cost(struct memory *memory);

/*
 * The last resort for a CPU task, which takes back the host memory that idle executors retain.
 * Returns true if some is on its way back.
 */
bool reclaim_for_host_at_any_cost(struct memory *memory);
