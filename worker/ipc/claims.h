/*
 * Settles the race for a launch that is waiting in an executor's ring. The executor claims the
 * launch in order to run it, and the worker claims it in order to take it back. The table of claims
 * lies in memory that the two processes share, so one compare-and-swap decides, with no round trip.
 */
#pragma once

#include "worker/ipc/launch.h"

#include <stdatomic.h>

enum claimant {
    BY_EXECUTOR = 0,
    BY_WORKER = 1
};

struct claims {
    /* The id of the launch whose function has been called and has not returned, or 0. */
    _Atomic uint64_t executing;

    /* The process group of a shell executor's command, so that the worker can kill it, or 0. */
    _Atomic int process_group;

    /*
     * An entry holds twice the id of the last launch that was claimed there, plus the claimant. Ids
     * only grow, so an entry can serve a later launch without being reset.
     */
    _Atomic uint64_t entries[LANE_COUNT][LAUNCH_WINDOW];
};

/* Returns false if either process has claimed the launch already. A claim cannot be undone. */
static inline bool claim_launch(struct claims *claims, uint64_t launch_id, enum claimant claimant)
{
    uint64_t lane = lane_of_launch(launch_id);
    _Atomic uint64_t *entry = &claims->entries[lane][launch_id % LAUNCH_WINDOW];
    uint64_t seen = atomic_load(entry);
    if (seen / 2 >= launch_id)
        return false;
    return atomic_compare_exchange_strong(entry, &seen, 2 * launch_id + claimant);
}

static inline bool is_claimed(const struct claims *claims, uint64_t launch_id)
{
    return claims->entries[lane_of_launch(launch_id)][launch_id % LAUNCH_WINDOW] / 2 >= launch_id;
}
