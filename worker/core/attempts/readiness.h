/* Makes attempts wait for their inputs, both before admission and after it. */
#pragma once

#include "worker/core/model/attempt.h"

struct pipeline;

struct readiness {
    /* The admitted attempts that lack only a lane, oldest first. CPU tasks and calls wait apart. */
    struct list ready, ready_cpu_tasks, ready_calls;
};

void readiness_init(struct readiness *readiness);

/*
 * Checks the inputs of every woken attempt. Each then waits for an input, joins the queue for
 * admission, or is ready.
 */
void readiness_check_woken(struct pipeline *pipeline);

/* Returns the oldest ready attempt among the CPU tasks or among the others, or NULL. */
static inline struct attempt *readiness_first(const struct readiness *readiness, bool is_cpu_task)
{
    const struct list *ready = is_cpu_task ? &readiness->ready_cpu_tasks : &readiness->ready;
    return list_first(ready, struct attempt, entry);
}

/*
 * Checks a ready attempt again just before its launch, because a producer may have lost its own
 * launch since. Returns false if the attempt has gone back to waiting. Otherwise `*producers_lane`
 * is the lane whose launches make some of its inputs, or NULL if all inputs are resident.
 */
bool readiness_confirm(struct pipeline *pipeline, struct attempt *attempt,
                       struct lane **producers_lane);

/*
 * Makes an attempt start again from before admission. An attempt that may have to wait for room
 * must hold none meanwhile, so this also wakes its consumers, which will then give up theirs.
 */
void readiness_restart(struct pipeline *pipeline, struct attempt *attempt);
