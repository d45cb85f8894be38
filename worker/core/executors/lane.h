/*
 * A lane is a queue of launches that an executor runs in order, on one stream. This module keeps
 * track of which attempt each launch belongs to. worker/ipc/launch.h says how launches are
 * numbered.
 */
#pragma once

#include "worker/core/executors/executor.h"
#include "worker/core/model/attempt.h"

struct lane {
    struct executor *executor;
    uint64_t last_issued, last_finished; /* launch ids */
    /* The largest share of the worker among its launches since it was last idle; 0 while it is. */
    uint64_t share;
    /* By launch id, modulo the window. A launch that was taken back has NULL. */
    struct attempt *attempts[LAUNCH_WINDOW];
};

/* Counts the launches that the executor has not reported, including those that were taken back. */
static inline size_t lane_in_flight(const struct lane *lane)
{
    return lane->last_issued - lane->last_finished;
}

/* Whether the attempt is a CUDA function, which leaves its executor's thread free for others. */
static inline bool lane_runs_on_stream(const struct executors *executors,
                                       const struct attempt *attempt)
{
    return executors->context->options.is_gpu && !attempt->is_command && !attempt->is_cpu_task &&
           attempt->function->definition.message.has_cuda;
}

/* Returns a lane with no launches, which it creates if need be, or NULL if all lanes are busy. */
struct lane *lane_open_idle(struct executor *executor);

/* Frees the executor's lanes, which must have no launches. */
void lanes_free(struct executor *executor);

/* Has the lanes of a busy executor give up their shares of the worker, or take them again. */
void lanes_set_waiting(struct executors *executors, struct executor *executor, bool is_waiting);

/* Gives the lane's next launch id to an admitted attempt. The lane must have room in its window. */
void lane_push(struct executors *executors, struct lane *lane, struct attempt *attempt);

/* Removes the lane's oldest launch. Returns its attempt, or NULL if the launch was taken back. */
struct attempt *lane_pop(struct executors *executors, struct lane *lane);

/*
 * Takes a launched attempt out of its lane, and makes the executor skip the launch. Returns false,
 * and changes nothing, if the executor has already started it.
 */
bool lane_take_back(struct attempt *attempt);

/* Counts an attempt that has been revoked and could not be taken back. Call it once for each. */
void lane_note_revoked(const struct attempt *attempt);

/* Returns the attempt of the lane's oldest launch; NULL if there is none, or it was taken back. */
static inline struct attempt *lane_oldest_attempt(const struct lane *lane)
{
    if (lane_in_flight(lane) == 0)
        return NULL;
    return lane->attempts[(lane->last_finished + 1) % LAUNCH_WINDOW];
}

/* Returns a launch's attempt; NULL if the executor has no such launch, or it was taken back. */
struct attempt *lanes_find(const struct executor *executor, uint64_t launch);

/* Like lanes_find(), for a launch that the executor has named in a report. NULL is an error. */
struct attempt *lanes_find_reported(const struct executor *executor, uint64_t launch,
                                    struct error *err);
