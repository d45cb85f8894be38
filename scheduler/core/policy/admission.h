/*
 * Whether a worker can take a given task now. A GPU worker has two kinds of room, which fill up
 * separately: on its device, and on its cores for CPU tasks.
 */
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

/* Whether the worker takes any task for its device at present. */
static inline bool admission_is_open(const struct worker *worker)
{
    return !worker_is_away(worker) && !worker->recalled_for && !worker->reserved_for &&
           worker_device_attempt_count(worker) < ATTEMPT_LIMIT;
}

/* Whether it is a GPU worker that takes CPU tasks at present, if they find cores. */
static inline bool admission_is_open_to_cpu_tasks(const struct worker *worker)
{
    return worker->runs_cpu_tasks && !worker_is_away(worker);
}

/* Whether the worker has so little waiting that it could be sent more. */
static inline bool admission_has_short_queue(const struct worker *worker)
{
    return worker->queued_time < QUEUE_TIME && worker->incoming_bytes < worker->memory_limit / 4;
}

/* Whether the worker would be allowed the task if no other task were in the way. */
bool admission_is_suited(const struct task *task, const struct worker *worker);

/*
 * Whether the worker meets the task's needs now, has the memory for it, and would delay no
 * reservation by taking it. If not, the worker may go on to consider other tasks.
 */
bool admission_allows(const struct scheduler *scheduler, const struct task *task,
                      const struct worker *worker);

/* Whether the task has its inputs, and enough of the worker's device is free for its share. */
bool admission_could_start(const struct task *task, const struct worker *worker);

/* Whether the worker's queue of attempts has room for the task. A CPU task needs none. */
bool admission_has_room(const struct scheduler *scheduler, const struct task *task,
                        const struct worker *worker);

/* Whether the worker is nearly full, and has enough tasks that add to its memory to stay busy. */
bool admission_has_enough_growth(const struct task *task, const struct worker *worker);
