/*
 * A worker reports the start only of commands, and its last reports may have died with it. So a
 * loss counts against all the attempts that it had been sent, unless they plainly had not begun.
 */
#include "scheduler/core/tasks/losses.h"

#include "scheduler/core/graph/failing.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/worker.h"

/* A worker that is stopped says goodbye. One that is being preempted may not get that far. */
static bool has_crashed(const struct worker *worker)
{
    const struct worker_evacuation *evacuation = &worker->evacuation;
    return worker_is_away(worker) && !evacuation->is_stopping && !evacuation->is_dismissed;
}

/* `started_share` is how much of the worker was taken by commands that are known to have begun. */
static bool may_have_run(const struct attempt *attempt, uint64_t started_share)
{
    if (!attempt->task || !attempt_is_sent(attempt))
        return false;
    if (attempt->has_started || attempt->is_cpu_task)
        return true;
    return started_share + attempt->share <= WHOLE_SHARE;
}

static void add_loss(struct task *task, const struct worker *worker)
{
    const struct losses *earlier = task->losses;
    char *names = earlier ? must_format("%s, %s", earlier->names, worker->peer.name)
                          : must_copy_text(worker->peer.name);
    task_set_losses(task, earlier ? earlier->count + 1 : 1, names);
    free(names);
}

static void count_loss(struct scheduler *scheduler, struct task *task, const struct worker *worker)
{
    add_loss(task, worker);
    uint64_t count = task->losses->count;
    if (count >= scheduler->options.worker_loss_limit && worker->attempt_count == 1)
        fail_task(scheduler, task, worker, TREADLE_FAILED,
                  "it seems to bring workers down: %lu %s lost while running it (%s), so it is not "
                  "run again (see the setting worker-loss-limit)",
                  count, count == 1 ? "was" : "were", task->losses->names);
    else
        journal_log_progress(scheduler, task);
}

void losses_on_worker_left(struct scheduler *scheduler, const struct worker *worker)
{
    bool is_counting =
        scheduler->options.worker_loss_limit > 0 && scheduler->phase == PHASE_RUNNING;
    if (!is_counting || !has_crashed(worker))
        return;
    uint64_t started_share = 0;
    list_each(attempt, &worker->attempts, struct attempt, entry) {
        if (may_have_run(attempt, started_share) && !attempt->task->runs_once)
            count_loss(scheduler, attempt->task, worker);
        if (attempt->has_started && !attempt->is_cpu_task)
            started_share += attempt->share;
    }
}
