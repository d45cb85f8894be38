/*
 * What a worker and its executors agree on about launches. A launch is one attempt that the worker
 * has handed to a lane of an executor. Each lane has a stream, and runs its launches in order.
 *
 * The top bits of a launch id are the index of the lane, and the other bits count that lane's
 * launches from 1. Both processes count for themselves, so the `run` message carries no id.
 */
#pragma once

#include "common/base/base.h"
#include "proto/messages/limits.h"

enum {
    LANE_COUNT = CONCURRENCY_LIMIT, /* the most lanes that an executor may have */
    LANE_SHIFT = 56,                /* the lowest bit of the lane's index in a launch id */
    LAUNCH_WINDOW = 1024,           /* the most launches that a lane may have yet to report */
};

static inline uint64_t lane_of_launch(uint64_t launch_id)
{
    return launch_id >> LANE_SHIFT;
}

/* How a launch has ended, as the `finished` message reports it. */
enum outcome {
    OUTCOME_DONE,
    OUTCOME_FAILED,
    OUTCOME_SKIPPED, /* the worker took it back, or a launch that makes an input did not succeed */
    OUTCOME_STARVED, /* the pool had no room for an allocation, so the task may be run again */
    /* The task has failed because the GPU had no room outside the pool. It may be run again. */
    OUTCOME_OUT_OF_MEMORY,
    /* The call goes on in the background, and is launched again once it is `resumable`. */
    OUTCOME_SUSPENDED,
};

/* What a launch is to its executor, as the `run` message says. */
enum launch_role {
    ROLE_TASK,
    ROLE_CONSTRUCTOR, /* if it succeeds, the executor holds an actor, and gets only its calls */
    ROLE_CALL,
    ROLE_RESUMED_CALL, /* it has no inputs, and only makes the outputs of a call that was suspended
                        */
};

static inline bool launch_role_is_call(uint64_t role)
{
    return role == ROLE_CALL || role == ROLE_RESUMED_CALL;
}

/* The id of the one slab that is a GPU worker's host memory. All others belong to the pool. */
#define HOST_SLAB UINT64_MAX

/* How long a shell executor has to stop a command, before the worker kills the executor. */
#define STOP_TIMEOUT (1800 * MILLISECOND)
