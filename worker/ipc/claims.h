/*
 * Who gets a launch: the executor, to run it, or the worker, to take it back. The table lies in
 * memory that both share, and one compare-and-swap decides.
 *
 * An executor has several lanes, each with a stream, and each runs its launches in order. A
 * launch's top bits are its lane; the rest count up from 1.
 */
#pragma once

#include "proto/messages/limits.h"

#include <stdatomic.h>

enum {
    LANE_COUNT = CONCURRENCY_LIMIT,
    LANE_SHIFT = 56,
    LAUNCH_WINDOW = 1024, /* the most that a lane may have been given and not reported */
};

static inline uint64_t lane_of_launch(uint64_t launch)
{
    return launch >> LANE_SHIFT;
}

enum claimant {
    BY_EXECUTOR,
    BY_WORKER
};

struct claims {
    _Atomic uint64_t executing; /* the launch whose function has been called and not returned */
    _Atomic int process_group;  /* of a shell executor's command, for the worker to kill; or 0 */
    /* Each is twice the last launch claimed there, plus its claimant, so none is ever reset. */
    _Atomic uint64_t entries[LANE_COUNT][LAUNCH_WINDOW];
};

/* False if the launch had been claimed already. */
static inline bool claim_launch(struct claims *claims, uint64_t launch, enum claimant claimant)
{
    _Atomic uint64_t *entry = &claims->entries[lane_of_launch(launch)][launch % LAUNCH_WINDOW];
    uint64_t seen = atomic_load(entry);
    return seen / 2 < launch && atomic_compare_exchange_strong(entry, &seen, 2 * launch + claimant);
}

static inline bool is_claimed(const struct claims *claims, uint64_t launch)
{
    return claims->entries[lane_of_launch(launch)][launch % LAUNCH_WINDOW] / 2 >= launch;
}

/* How long a shell executor has to end a command, before it is killed itself. */
#define STOP_TIMEOUT (1800 * MILLISECOND)

/* What became of a launch, in the `finished` message. */
enum outcome {
    OUTCOME_DONE,
    OUTCOME_FAILED,
    OUTCOME_SKIPPED, /* it was taken back, or an input's producer was not done */
    OUTCOME_STARVED, /* an allocation was refused */
};
