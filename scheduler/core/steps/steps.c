/* A step outlives its task, so what users may ask about it is copied to the step as it happens. */
#include "scheduler/core/steps/steps.h"

#include "proto/messages/step_state.h"
#include "proto/messages/streams.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/steps/endings.h"
#include "scheduler/core/steps/followers.h"
#include "scheduler/core/steps/step_log.h"

#include <stdio.h>

/* Returns NULL also for a step's task that is only making a lost result again. */
static struct step *step_of_task(const struct task *task)
{
    struct step *step = step_of_task_id(task->client, task->id);
    return step && step->task == task ? step : NULL;
}

/* A task counts a try only when its start or its end is reported. The step shows it sooner. */
static void note_try(struct step *step, const struct attempt *attempt)
{
    uint32_t tries = attempt->task->tries;
    step->tries = attempt->has_started ? tries : tries + 1;
    step_set_worker(step, attempt->worker->peer.name);
}

void steps_on_started(struct scheduler *scheduler, const struct attempt *attempt)
{
    struct step *step = step_of_task(attempt->task);
    if (!step)
        return;
    note_try(step, attempt);
    /* If a restart forgot this try, the next would take its output files for stale ones. */
    if (attempt->task->function->is_command)
        journal_log_try(scheduler, step);
    step->started_at = scheduler->now;
    step_set_state(step, STEP_RUNNING);
}

void steps_on_printed(struct scheduler *scheduler, const struct attempt *attempt,
                      const struct msg_printed *printed)
{
    struct step *step = step_of_attempt(scheduler, attempt);
    if (step && printed->text.size > 0)
        step_log_append(scheduler, step, printed->text, printed->skipped);
}

void steps_on_tried(const struct attempt *attempt, uint64_t duration)
{
    struct step *step = step_of_task(attempt->task);
    if (!step)
        return;
    note_try(step, attempt);
    step->started_at = 0;
    step->duration = duration;
}

static bool log_ends_within_line(const struct step *step)
{
    struct span log = step_log_text(step);
    return log.size > 0 && ((const char *)log.data)[log.size - 1] != '\n';
}

void steps_on_retry(struct scheduler *scheduler, const struct attempt *attempt, const char *cause)
{
    struct step *step = step_of_task(attempt->task);
    if (!step)
        return;
    char line[sizeof(struct error) + 2 * (size_t)NAME_LIMIT];
    snprintf(line, sizeof line, "%streadle: try %u failed on worker %s: %.1000s\n",
             log_ends_within_line(step) ? "\n" : "", step->tries, attempt->worker->peer.name,
             cause);
    struct msg_piece piece = {
        .attempt = attempt->id, .stream = STREAM_STDERR, .text = {line, strlen(line)}};
    step_log_append(scheduler, step, piece.text, 0);
    followers_pass_on(scheduler, step, piece);
}

void steps_on_taken_back(struct scheduler *scheduler, const struct task *task)
{
    struct step *step = step_of_task(task);
    if (!step)
        return;
    step_stop_clock(scheduler, step);
    if (!task->function->is_command) /* its start was only presumed */
        step->tries = task->tries;
    step_set_state(step, STEP_WAITING);
}

void steps_on_resumed(struct task *task)
{
    const struct step *step = step_of_task(task);
    if (step && task->function->is_command)
        task->tries = max_u64(task->tries, step->tries);
}

static void end_as_failed(struct scheduler *scheduler, struct step *step,
                          const struct failure *failure)
{
    const struct step *origin = step_of_task_id(step->stage->job->client, failure->task);
    bool is_inherited = origin && origin != step && origin->state != STEP_SUCCEEDED;
    if (failure->status == TREADLE_CANCELLED)
        end_step(scheduler, step, STEP_CANCELLED, failure->message);
    else if (is_inherited)
        end_step_as_skipped(scheduler, step, origin);
    else
        end_step(scheduler, step, STEP_FAILED, failure->message);
}

void steps_on_concluded(struct scheduler *scheduler, const struct task *task)
{
    struct step *step = step_of_task(task);
    if (!step)
        return;
    step->tries = max_u64(step->tries, task->tries);
    if (task->outputs->failure)
        end_as_failed(scheduler, step, task->outputs->failure);
    else
        end_step(scheduler, step, STEP_SUCCEEDED, NULL);
}
