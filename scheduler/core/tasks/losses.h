/*
 * A task may bring its worker down, and would then do the same to each worker that it went to next.
 * So a task counts the workers that are lost while they have it, and fails at a limit.
 *
 * A loss does not show which of the worker's tasks caused it. So a task that is one loss short of
 * the limit runs *alone*, and only a task that was alone fails.
 */
#pragma once

#include "scheduler/core/model/task.h"

struct worker;

/* Whether the task must have a worker to itself. */
static inline bool losses_require_isolation(const struct scheduler *scheduler,
                                            const struct task *task)
{
    return task->losses && !task->instance &&
           task->losses->count + 1 >= scheduler->options.worker_loss_limit;
}

/*
 * Counts the loss of a worker against its tasks, unless it has left in good order. Call it while
 * the worker still has its attempts. It may fail a task.
 */
void losses_on_worker_left(struct scheduler *scheduler, const struct worker *worker);
