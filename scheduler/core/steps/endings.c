/*
 * Each stage counts its unfinished steps and the prerequisites that it waits for, so an ending
 * costs the same in a job of any size.
 */
#include "scheduler/core/steps/endings.h"

#include "proto/messages/step_state.h"
#include "scheduler/core/graph/failing.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/task.h"

#include <assert.h>
#include <stdio.h>

void end_job_if_done(struct scheduler *scheduler, struct job *job)
{
    if (!job_has_ended(job))
        return;
    struct job_table *jobs = scheduler->jobs;
    assert(list_is_empty(&job->ended_entry));
    job->ended_at = scheduler_date(scheduler);
    RECORD(scheduler, job_ended, .job = job->number, .date = job->ended_at);
    list_push_back(&jobs->ended, &job->ended_entry);
    jobs->ended_count++;
    jobs->ended_bytes += job->size;

    /* Some tasks may still be open, making lost results again. */
    list_each(task, &job->client->tasks, struct task, client_entry)
        fail_task(scheduler, task, NULL, TREADLE_CANCELLED, "its job has ended");
    function_unload_all(scheduler, job->client);
}

void end_dependencies_on(struct scheduler *scheduler, const struct stage *stage,
                         enum dependency_kind kind)
{
    vec_each(dependency, &stage->dependents) {
        if (dependency->kind != kind)
            continue;
        struct stage *dependent = dependency->stage;
        assert(dependent->blocker_count > 0);
        if (--dependent->blocker_count == 0)
            list_push_back(&scheduler->jobs->due_stages, &dependent->due_entry);
    }
}

static void count_in_stage(struct scheduler *scheduler, const struct step *step)
{
    struct stage *stage = step->stage;
    if (step->state != STEP_SUCCEEDED && !stage->failed)
        stage->failed = step;
    while (stage->first_unfinished < stage->step_count &&
           step_has_ended(&stage->steps[stage->first_unfinished]))
        stage->first_unfinished++;
    assert(stage->unfinished_count > 0);
    if (--stage->unfinished_count == 0)
        end_dependencies_on(scheduler, stage, DEPENDENCY_ORDER);
}

void end_step(struct scheduler *scheduler, struct step *step, enum step_state state,
              const char *cause)
{
    assert(!step_has_ended(step) && step_state_has_ended(state));
    step_stop_clock(scheduler, step);
    step->task = NULL;
    if (step->worker)
        journal_log_try(scheduler, step);
    step_set_cause(step, cause);
    step_set_state(step, state);
    count_in_stage(scheduler, step);
    end_job_if_done(scheduler, step->stage->job);
}

void end_step_as_skipped(struct scheduler *scheduler, struct step *step,
                         const struct step *obstacle)
{
    if (obstacle->state == STEP_SKIPPED) { /* its cause names the step that failed */
        end_step(scheduler, step, STEP_SKIPPED, obstacle->cause);
        return;
    }
    char cause[sizeof(struct step_name) + 32];
    snprintf(cause, sizeof cause, "it needs %s, which failed", step_name(obstacle).text);
    end_step(scheduler, step, STEP_SKIPPED, cause);
}
