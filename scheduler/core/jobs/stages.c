/*
 * A stage is *due* once the stages that it comes after have ended, and those whose outputs it reads
 * have been submitted. The job's client holds a step's outputs only until their last reader has
 * been submitted. From then on the graph keeps them for as long as they are needed.
 */
#include "scheduler/core/jobs/stages.h"

#include "proto/messages/ids.h"
#include "proto/messages/step_state.h"
#include "scheduler/core/graph/failing.h"
#include "scheduler/core/graph/gc.h"
#include "scheduler/core/model/alias.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/steps/endings.h"
#include "scheduler/core/steps/followers.h"
#include "scheduler/core/tasks/submit.h"

#include <assert.h>
#include <stdio.h>

static uint64_t output_id(const struct job *job, uint64_t output)
{
    return id_for(job->client->peer.id, job->run << OUTPUT_BITS | output);
}

static uint64_t task_id(const struct step *step)
{
    const struct stage *stage = step->stage;
    uint64_t index_in_stage = step - stage->steps;
    return output_id(stage->job, stage->first_output + index_in_stage * stage->submit.output_count);
}

static size_t rank_of(const struct step *step)
{
    return (size_t)(step - step->stage->steps) % max_u64(step->stage->ranks, 1);
}

static bool is_unsubmitted(const struct step *step)
{
    return !step_has_ended(step) && !step->task;
}

/* ---- Beginning a run ---- */

/* Derives a stage's counts from the states of its steps, and of the stages before it. */
static void plan_stage(struct scheduler *scheduler, struct stage *stage)
{
    stage->unsubmitted_count = 0;
    stage->unfinished_count = 0;
    stage->next_step = 0;
    stage->first_unfinished = 0;
    stage->failed = NULL;
    for (const struct step *step = stage->steps; step < stage->steps + stage->step_count; step++) {
        if (is_unsubmitted(step))
            stage->unsubmitted_count++;
        if (!step_has_ended(step))
            stage->unfinished_count++;
        else if (step->state != STEP_SUCCEEDED && !stage->failed)
            stage->failed = step;
    }

    stage->blocker_count = 0;
    vec_each(prerequisite, &stage->prerequisites)
        if (dependency_is_blocking(prerequisite))
            stage->blocker_count++;
    list_remove(&stage->due_entry);
    if (stage->blocker_count == 0)
        list_push_back(&scheduler->jobs->due_stages, &stage->due_entry);
}

static void plan_stages(struct scheduler *scheduler, struct job *job)
{
    for (size_t i = 0; i < job->stage_count; i++)
        plan_stage(scheduler, &job->stages[i]);
}

static void count_as_reader(struct scheduler *scheduler, const struct step *step)
{
    struct numbers inputs = step_decode(scheduler, step).inputs;
    for (size_t i = 0; i < inputs.count; i++)
        step_of_output(step->stage->job, inputs.items[i])->reader_count++;
}

static bool must_run(const struct step *step)
{
    return step->state != STEP_SUCCEEDED || step->reader_count > 0;
}

/* A rank never runs without the others. */
static void restart_broken_groups(struct job *job)
{
    for (size_t first = 0, size = 0; first < job->step_count; first += size) {
        struct step *ranks = &job->steps[first];
        size = max_u64(ranks->stage->ranks, 1);
        bool is_broken = false;
        for (size_t i = 0; i < size; i++)
            is_broken |= ranks[i].state != STEP_SUCCEEDED;
        for (size_t i = 0; i < size && is_broken; i++)
            if (ranks[i].state == STEP_SUCCEEDED)
                step_set_state(&ranks[i], STEP_WAITING);
    }
}

void stages_begin(struct scheduler *scheduler, struct job *job)
{
    restart_broken_groups(job);

    /* Backwards, so that a step's readers have all been counted before it is looked at. */
    for (size_t i = job->step_count; i-- > 0;)
        if (must_run(&job->steps[i]))
            count_as_reader(scheduler, &job->steps[i]);
    for (size_t i = 0; i < job->step_count; i++)
        if (must_run(&job->steps[i]))
            step_set_state(&job->steps[i], STEP_WAITING);
    plan_stages(scheduler, job);
}

void stages_resume(struct scheduler *scheduler, struct job *job)
{
    for (struct step *step = job->steps; step < job->steps + job->step_count; step++) {
        step_mark_changed(step);
        if (is_unsubmitted(step))
            count_as_reader(scheduler, step);
    }
    plan_stages(scheduler, job);
}

/* ---- Submitting one step ---- */

static void release_outputs_if_read(struct scheduler *scheduler, const struct step *step)
{
    if (step->reader_count > 0)
        return;
    const struct stage *stage = step->stage;
    for (uint64_t i = 0; i < stage->submit.output_count; i++)
        gc_release_buffer(scheduler, stage->job->client, task_id(step) + i);
}

/* A command finds its job's number and its own name among its environment variables. */
static void append_command_args(const struct scheduler *scheduler, struct bytes *args,
                                const struct step *step)
{
    const struct job *job = step->stage->job;
    char job_variable[48];
    char task_variable[sizeof "TREADLE_TASK=" + sizeof(struct step_name)];
    snprintf(job_variable, sizeof job_variable, "TREADLE_JOB=%lu", job->number);
    snprintf(task_variable, sizeof task_variable, "TREADLE_TASK=%s", step_name(step).text);
    const char *variables[] = {job_variable, task_variable};
    must(ENCODE(args, command, .variables = {variables, COUNT_OF(variables)},
                .following = followers_mode(scheduler, job)));
}

static void submit_step(struct scheduler *scheduler, struct step *step,
                        const struct msg_step *message)
{
    struct job *job = step->stage->job;
    struct msg_submit submit = step->stage->submit;
    submit.task = task_id(step);
    if (step->stage->ranks > 0) {
        submit.rank = rank_of(step);
        submit.group = task_id(step - submit.rank);
    }
    submit.function = id_for(job->client->peer.id, local_part_of_id(submit.function));
    struct function *function = function_by_id(scheduler, submit.function);

    struct bytes args = {0};
    must(bytes_append(&args, submit.args.data, submit.args.size));
    must(bytes_append(&args, message->args.data, message->args.size));
    if (function->is_command)
        append_command_args(scheduler, &args, step);
    submit.args = bytes_span(&args);

    uint64_t *inputs = must_alloc(message->inputs.count * sizeof *inputs);
    for (size_t i = 0; i < message->inputs.count; i++)
        inputs[i] = output_id(job, message->inputs.items[i]);
    submit.inputs = (struct numbers){inputs, message->inputs.count};

    struct error err;
    struct task_class *task_class =
        task_class_for_submit(scheduler, job->client, function, &submit, &err);
    assert(task_class); /* the needs were checked when the spec was read */
    step->task = submit_checked_task(scheduler, job->client, task_class, &submit);
    step->task->tries = step->tries;
    release_outputs_if_read(scheduler, step);
    free(inputs);
    bytes_free(&args);
}

/* Returns a step that should have made one of these inputs but was never submitted, or NULL. */
static const struct step *find_missing_maker(const struct scheduler *scheduler,
                                             const struct job *job, struct numbers inputs)
{
    for (size_t i = 0; i < inputs.count; i++)
        if (!alias_resolve(scheduler, job->client, output_id(job, inputs.items[i])))
            return step_of_output(job, inputs.items[i]);
    return NULL;
}

/* Whether running the step again would read the job's own result in place of its original input. */
static bool would_read_result(const struct step *step)
{
    bool has_read_before = step->stage->job->run > 1 && step->tries > 0;
    return has_read_before && step->overwriter && step->overwriter->state == STEP_SUCCEEDED;
}

/* `obstacle` is a step that this one comes after and that has not succeeded, or NULL. */
static void submit_or_end_step(struct scheduler *scheduler, struct step *step,
                               const struct step *obstacle)
{
    struct stage *stage = step->stage;
    struct job *job = stage->job;
    struct msg_step message = step_decode(scheduler, step);
    if (!obstacle)
        obstacle = find_missing_maker(scheduler, job, message.inputs);

    if (job->is_cancelled)
        end_step(scheduler, step, STEP_CANCELLED, "its job was cancelled");
    else if (obstacle)
        end_step_as_skipped(scheduler, step, obstacle);
    else if (would_read_result(step))
        end_step(scheduler, step, STEP_FAILED,
                 "the job has saved over this file since it was read");
    else
        submit_step(scheduler, step, &message);

    for (size_t i = 0; i < message.inputs.count; i++) {
        struct step *maker = step_of_output(job, message.inputs.items[i]);
        assert(maker->reader_count > 0);
        maker->reader_count--;
        release_outputs_if_read(scheduler, maker);
    }
    assert(stage->unsubmitted_count > 0);
    if (--stage->unsubmitted_count == 0)
        end_dependencies_on(scheduler, stage, DEPENDENCY_DATA);
}

/* ---- Whole stages ---- */

/* Returns a step that has not succeeded, of a stage that this one comes after; or NULL. */
static const struct step *find_failed_prerequisite(const struct stage *stage)
{
    vec_each(prerequisite, &stage->prerequisites)
        if (prerequisite->kind == DEPENDENCY_ORDER && prerequisite->stage->failed)
            return prerequisite->stage->failed;
    return NULL;
}

void stages_run(struct scheduler *scheduler, size_t budget)
{
    struct list *due = &scheduler->jobs->due_stages;
    while (budget > 0 && !list_is_empty(due)) {
        struct stage *stage = list_pop(due, struct stage, due_entry);
        const struct step *obstacle = find_failed_prerequisite(stage);
        for (; budget > 0 && stage->next_step < stage->step_count; budget--) {
            struct step *step = &stage->steps[stage->next_step++];
            if (is_unsubmitted(step))
                submit_or_end_step(scheduler, step, obstacle);
        }
        if (stage->next_step < stage->step_count)
            list_push_back(due, &stage->due_entry);
    }
}

void stages_cancel(struct scheduler *scheduler, struct job *job)
{
    RECORD(scheduler, job_cancelled, .job = job->number);
    job->is_cancelled = !job_has_ended(job);
    for (struct step *step = job->steps; step < job->steps + job->step_count; step++)
        if (step->task)
            fail_task(scheduler, step->task, NULL, TREADLE_CANCELLED, "its job was cancelled");
}
