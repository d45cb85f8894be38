/* Whether a worker can take a given task now. Neither question changes anything. */
#pragma once

#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/worker.h"

struct task;

/*
 * The most attempts that a worker is sent ahead. Tasks that take next to no time still cost
 * microseconds each, for which other clients would have to wait.
 */
enum {
    ATTEMPT_LIMIT = 512
};

/* Whether the worker takes any task at present. */
static inline bool admission_is_open(const struct worker *worker)
{
    return !worker_is_away(worker) && !worker->recalled_for && !worker->reserved_for &&
           worker->attempt_count < ATTEMPT_LIMIT;
}

/* Whether the worker has so little waiting that it could be sent more. */
static inline bool admission_has_short_queue(const struct worker *worker)
{
    return worker->queued_time < QUEUE_TIME && worker->incoming_bytes < worker->memory_limit / 4;
}

/*
 * Whether the worker meets the task's needs now, and has the memory for it. If it does not, the
 * worker may go on to consider other tasks.
 */
bool admission_allows(const struct scheduler *scheduler, const struct task *task,
                      const struct worker *worker);

/* Whether the worker's queue of attempts has room for the task. */
bool admission_has_room(const struct scheduler *scheduler, const struct task *task,
                        const struct worker *worker);

/* Whether the worker is nearly full, and has enough tasks that add to its memory to stay busy. */
bool admission_has_enough_growth(const struct task *task, const struct worker *worker);
