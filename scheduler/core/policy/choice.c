/*
 * A worker walks all its lanes at once, always taking the next step in the lane that has the best
 * task. It stops at the first task that it could run. Those that it passes over wait for something
 * that other tasks hold, and so most likely do the rest of their lane: hence the LOOKAHEAD.
 */
#include "scheduler/core/policy/choice.h"

#include "scheduler/core/model/lane.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/policy/admission.h"
#include "scheduler/core/policy/crowding.h"
#include "scheduler/core/policy/reservations.h"
#include "scheduler/core/policy/steal.h"
#include "scheduler/core/tasks/placement.h"

/* ---- The walk ---- */

static struct task *task_at_cursor(const struct lane *lane)
{
    return queue_first(lane->cursor->queue);
}

/* Returns whichever of `best` and `lane` has the better task at its cursor. `best` may be NULL. */
static struct lane *better_lane(struct lane *best, struct lane *lane)
{
    if (!lane->cursor)
        return best;
    if (!best ||
        queue_goes_before(task_at_cursor(lane), task_at_cursor(best), lane->sort.processor))
        return lane;
    return best;
}

/* Returns the lane that has the best task, or NULL if all are empty. */
static struct lane *start_walk(const struct worker *worker, enum processor processor)
{
    struct lane *best = NULL;
    list_each(member, &worker->lanes, struct lane_member, worker_entry) {
        struct lane *lane = member->lane;
        lane->cursor = lane->sort.processor == processor ? lane_first(lane) : NULL;
        lane->looks_left = LOOKAHEAD;
        best = better_lane(best, lane);
    }
    return best;
}

/* Steps past the task at a lane's cursor. Returns the lane that has the next best, or NULL. */
static struct lane *step_past(const struct worker *worker, struct lane *lane)
{
    if (!worker_is_stuck(worker)) /* which nothing may cure but a task that frees memory */
        lane->looks_left--;
    lane->cursor = lane->looks_left > 0 ? lane_next(lane->cursor) : NULL;

    struct lane *best = NULL;
    list_each(member, &worker->lanes, struct lane_member, worker_entry)
        best = better_lane(best, member->lane);
    return best;
}

/* Notes what the worker is to be woken for, since it cannot run the task now. */
static void pass_over(struct scheduler *scheduler, struct task *task, struct worker *worker)
{
    worker->dispatch.has_refused = true;
    reservations_on_refusal(scheduler, task, worker);
    crowding_on_refusal(scheduler, task, worker);
}

static struct task *first_allowed(struct scheduler *scheduler, struct worker *worker,
                                  enum processor processor)
{
    for (struct lane *lane = start_walk(worker, processor); lane; lane = step_past(worker, lane)) {
        struct task *task = task_at_cursor(lane);
        task_prefetch(task);
        if (admission_allows(scheduler, task, worker))
            return task;
        if (!placement_fits(task, worker) && !placement_check_size(scheduler, task)) {
            worker_wake(scheduler, worker); /* the lanes have changed, so it must start afresh */
            return NULL;
        }
        pass_over(scheduler, task, worker);
    }
    return NULL;
}

/* Returns the best task that could start in the part of the worker's device that is free. */
static struct task *first_filler(struct scheduler *scheduler, struct worker *worker)
{
    for (struct lane *lane = start_walk(worker, worker_processor(worker)); lane;
         lane = step_past(worker, lane)) {
        struct task *task = task_at_cursor(lane);
        if (!admission_could_start(task, worker))
            continue;
        if (!admission_allows(scheduler, task, worker))
            pass_over(scheduler, task, worker);
        else if (admission_has_room(scheduler, task, worker))
            return task;
    }
    return NULL;
}

/* ---- Choosing ---- */

/* A task whose reservation has come due gives way only to a higher priority. */
static struct task *best_allowed(struct scheduler *scheduler, struct worker *worker,
                                 enum processor processor)
{
    struct task *first = first_allowed(scheduler, worker, processor);
    if (scheduler->reservations->by_task.count == 0)
        return first;
    struct task *due = reservations_find_due(scheduler, worker, processor);
    return due && !(first && queue_outranks(first, due)) ? due : first;
}

static struct task *choose_for_device(struct scheduler *scheduler, struct worker *worker)
{
    struct task *task = best_allowed(scheduler, worker, worker_processor(worker));
    if (!task)
        return NULL;

    /* If the best task must wait for room so do the others, unless a reservation guards it. */
    if (!admission_has_room(scheduler, task, worker)) {
        if (admission_has_enough_growth(task, worker))
            worker->dispatch.has_refused = true;
        else if (reservations_on_lack_of_room(scheduler, task, worker))
            return first_filler(scheduler, worker);
        return NULL;
    }
    if (scheduler->queues->ranked_count == 0)
        return task;
    struct task *more_urgent = steal_find_more_urgent(scheduler, worker, task);
    return more_urgent ? more_urgent : task;
}

struct task *choice_make(struct scheduler *scheduler, struct worker *worker)
{
    worker->dispatch.has_refused = false;
    struct task *task = admission_is_open(worker) ? choose_for_device(scheduler, worker) : NULL;
    if (!task && admission_is_open_to_cpu_tasks(worker))
        task = best_allowed(scheduler, worker, PROCESSOR_CPU);
    return task;
}
