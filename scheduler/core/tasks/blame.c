/*
 * When a rank crashes, its peers lose their connections to it, and may well report that first. They
 * say so by the status TREADLE_UNREACHABLE. Such a failure is held in doubt, so that the group's
 * error can name the rank that is at fault.
 */
#include "scheduler/core/tasks/blame.h"

#include "scheduler/core/graph/failing.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/tasks/attempts.h"

/* A process that has crashed may take this long to be reaped, if it holds much of a GPU. */
#define DOUBT_PERIOD (5 * SECOND)

/* The attempts of a run have consecutive ids. */
static uint64_t run_of(const struct attempt *rank)
{
    return rank->id - rank->task->rank;
}

/* Returns false if the task has no retry left. A group's run costs one, however many ranks fail. */
static bool spend_retry(struct scheduler *scheduler, struct attempt *attempt, const char *cause)
{
    struct group *group = attempt->task->group;
    if (!group)
        return attempts_spend_retry(scheduler, attempt, cause);
    if (group->blamed_run == run_of(attempt))
        return true;
    if (group->is_committed || !attempts_spend_retry(scheduler, attempt, cause))
        return false;

    group->blamed_run = run_of(attempt);
    group->has_spent_retry = true;
    group_each_rank(rank, group) {
        rank->retries_left = attempt->task->retries_left;
        journal_log_progress(scheduler, rank);
    }
    return true;
}

void blame_running(struct scheduler *scheduler, struct attempt *attempt, const struct error *cause)
{
    if (spend_retry(scheduler, attempt, cause->message))
        attempts_retract(scheduler, attempt);
    else
        fail_task_in_detail(scheduler, attempt->task, attempt->worker, cause, (struct span){0});
}

static void hold_in_doubt(struct scheduler *scheduler, struct attempt *attempt,
                          const struct error *cause, struct span detail)
{
    struct group_doubt *doubt = &attempt->task->group->doubt;
    if (!doubt->failure) {
        doubt->failure = failure_create(attempt->task, attempt->worker, cause);
        doubt->failure->status = TREADLE_FAILED;
        doubt->failure->detail = must_copy(detail);
        doubt->until = scheduler->now + DOUBT_PERIOD;
    }
    attempts_requeue(scheduler, attempt);
}

void blame_ended(struct scheduler *scheduler, struct attempt *attempt, const struct error *cause,
                 struct span detail, bool is_final)
{
    struct task *task = attempt->task;
    const struct worker *worker = attempt->worker;
    if (!is_final && spend_retry(scheduler, attempt, cause->message)) {
        attempts_requeue(scheduler, attempt);
    } else if (task->group && cause->status == TREADLE_UNREACHABLE) {
        hold_in_doubt(scheduler, attempt, cause, detail);
    } else {
        attempts_remove(scheduler, attempt);
        fail_task_in_detail(scheduler, task, worker, cause, detail);
    }
}
