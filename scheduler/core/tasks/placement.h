/* Chooses the queue in which a task waits. policy/dispatch.h later takes tasks from the queues. */
#pragma once

#include "scheduler/core/model/needs.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"

struct placement;

struct placement *placement_create(void);
void placement_destroy(struct placement *placement);

/* The most that the task may take of the worker's pool or, beside a GPU, of its host memory. */
static inline uint64_t placement_limit(const struct task *task, const struct worker *worker)
{
    bool is_cpu_task = needs_make_cpu_task(&task->task_class->needs, worker);
    return is_cpu_task ? worker->host_limit : worker->task_limit;
}

/* How much of that memory the task is known to need. */
static inline uint64_t placement_pool_need(const struct task *task, const struct worker *worker)
{
    if (needs_make_cpu_task(&task->task_class->needs, worker))
        return task->footprint;
    return worker_pool_need(worker, task->footprint, task->host_footprint);
}

/* Whether the worker would have the memory for the task if it held nothing else. */
static inline bool placement_fits(const struct task *task, const struct worker *worker)
{
    return placement_pool_need(task, worker) <= placement_limit(task, worker);
}

/* Whether the worker could run the task if it had nothing else to do. */
static inline bool placement_can_run(const struct task *task, const struct worker *worker)
{
    return placement_fits(task, worker) && needs_can_be_met(&task->task_class->needs, worker);
}

/* Whether the task may be put in one of the worker's queues. */
static inline bool placement_can_wait_at(const struct task *task, const struct worker *worker)
{
    const struct needs *needs = &task->task_class->needs;
    return placement_can_run(task, worker) && needs_are_accepted(needs, worker) &&
           needs_are_in_reach(needs, worker);
}

/* Whether the task has failed on the worker, and nothing has succeeded there since. */
static inline bool placement_should_avoid(const struct task *task, const struct worker *worker)
{
    return task->failed_on == worker->peer.id && worker->availability.failure_streak > 0;
}

/* Notes that the task has turned out to need `pool_bytes` of that worker's pool. */
void placement_raise_footprint(struct task *task, const struct worker *worker, uint64_t pool_bytes);

/* Fails the task, and returns false, if it is too large for every worker that meets its needs. */
bool placement_check_size(struct scheduler *scheduler, struct task *task);

/*
 * Puts a waiting or queued task at one end of the queue that suits it now, if its inputs allow
 * that. It does nothing for any other task, or during a restart. The task may fail for its size. A
 * call or a rank has no queue, so its actor or its group is told instead.
 */
void placement_consider(struct scheduler *scheduler, struct task *task, enum queue_end end);

/* Moves every task in the worker's queues to the front of `tasks`, in reverse order. */
void placement_empty_queues(struct scheduler *scheduler, struct worker *worker, struct list *tasks);

/* Empties `tasks`, and considers each for the front of a queue, so that the last ends up first. */
void placement_consider_all(struct scheduler *scheduler, struct list *tasks);
