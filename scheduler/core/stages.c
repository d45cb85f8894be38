/*
 * A stage is due once the stages that it comes after have ended, and those whose outputs it reads
 * have been submitted. Its steps then become tasks, or are skipped. A step's outputs are held only
 * until their last reader has been submitted.
 */
#include "scheduler/core/jobs.h"

static uint64_t output_id(const struct job *job, uint64_t output)
{
    return id_for(job->client->peer.id, job->run << OUTPUT_BITS | output);
}

static uint64_t task_id(const struct step *step)
{
    const struct stage *stage = step->stage;
    return output_id(stage->job,
                     stage->first_output + (step - stage->steps) * stage->submit.output_count);
}

static bool is_unsubmitted(const struct step *step)
{
    return !step_has_ended(step) && !step->task;
}

/* ---- Counting down ---- */

static void unblock_dependents(struct scheduler *scheduler, const struct stage *stage,
                               bool for_data)
{
    vec_each(dependent, &stage->dependents)
        if (dependent->is_for_data == for_data && --dependent->stage->blockers == 0)
            list_push_back(&scheduler->history.due, &dependent->stage->due_entry);
}

void stage_on_step_ended(struct scheduler *scheduler, const struct step *step)
{
    struct stage *stage = step->stage;
    if (step->state != STEP_SUCCEEDED && !stage->failed)
        stage->failed = step;
    while (stage->first_unfinished < stage->step_count &&
           step_has_ended(&stage->steps[stage->first_unfinished]))
        stage->first_unfinished++;
    if (--stage->unfinished == 0)
        unblock_dependents(scheduler, stage, false);
}

/* ---- Beginning ---- */

/* Its counts follow from its steps' states alone. */
static void plan(struct scheduler *scheduler, struct stage *stage)
{
    stage->blockers = stage->unsubmitted = stage->unfinished = 0;
    stage->next = stage->first_unfinished = 0;
    stage->failed = NULL;
    for (const struct step *step = stage->steps + stage->step_count; step-- > stage->steps;) {
        stage->unsubmitted += is_unsubmitted(step);
        stage->unfinished += !step_has_ended(step);
        if (step->state > STEP_SUCCEEDED)
            stage->failed = step;
    }
    vec_each(need, &stage->needs)
        stage->blockers += is_blocking(need);
    list_remove(&stage->due_entry);
    if (stage->blockers == 0)
        list_push_back(&scheduler->history.due, &stage->due_entry);
}

static void count_as_reader(struct scheduler *scheduler, const struct step *step)
{
    struct numbers inputs = step_message(scheduler, step).inputs;
    for (size_t i = 0; i < inputs.count; i++)
        step_making(step->stage->job, inputs.items[i])->readers++;
}

void stages_begin(struct scheduler *scheduler, struct job *job)
{
    for (struct step *step = job->steps + job->step_count; step-- > job->steps;)
        if (step->state != STEP_SUCCEEDED || step->readers > 0)
            count_as_reader(scheduler, step);
    for (struct step *step = job->steps; step < job->steps + job->step_count; step++)
        if (step->state != STEP_SUCCEEDED || step->readers > 0)
            step_set_state(step, STEP_WAITING);
    for (size_t i = 0; i < job->stage_count; i++)
        plan(scheduler, &job->stages[i]);
}

void stages_resume(struct scheduler *scheduler, struct job *job)
{
    for (struct step *step = job->steps; step < job->steps + job->step_count; step++) {
        step_set_state(step, step->state);
        if (is_unsubmitted(step))
            count_as_reader(scheduler, step);
    }
    for (size_t i = 0; i < job->stage_count; i++)
        plan(scheduler, &job->stages[i]);
}

/* ---- Submitting ---- */

static void release_if_read(struct scheduler *scheduler, const struct step *step)
{
    const struct stage *stage = step->stage;
    for (uint64_t i = 0; step->readers == 0 && i < stage->submit.output_count; i++)
        buffer_release(scheduler, stage->job->client, task_id(step) + i);
}

/* A command finds its own name among its variables. */
static void add_command(const struct scheduler *scheduler, struct bytes *args,
                        const struct step *step)
{
    char job[48], task[sizeof "TREADLE_TASK=" + sizeof(struct step_name)];
    snprintf(job, sizeof job, "TREADLE_JOB=%lu", step->stage->job->number);
    snprintf(task, sizeof task, "TREADLE_TASK=%s", step_name(step).text);
    must(ENCODE(args, command, .variables = {(const char *[]){job, task}, 2},
                .following = job_following(scheduler, step->stage->job)));
}

static void submit(struct scheduler *scheduler, struct step *step, const struct msg_step *message)
{
    struct job *job = step->stage->job;
    struct msg_submit submit = step->stage->submit;
    submit.task = task_id(step);
    submit.function = id_for(job->client->peer.id, local_part_of_id(submit.function));
    struct function *function = map_get(&scheduler->functions, submit.function);

    struct bytes args = {0};
    must(bytes_append(&args, submit.args.data, submit.args.size) &&
         bytes_append(&args, message->args.data, message->args.size));
    if (function->is_command)
        add_command(scheduler, &args, step);
    submit.args = bytes_span(&args);

    uint64_t *inputs = must_alloc(message->inputs.count * sizeof *inputs);
    for (size_t i = 0; i < message->inputs.count; i++)
        inputs[i] = output_id(job, message->inputs.items[i]);
    submit.inputs = (struct numbers){inputs, message->inputs.count};

    struct error checked_on_reading;
    struct kind *kind = kind_for(scheduler, job->client, function, &submit, &checked_on_reading);
    step->task = task_add(scheduler, job->client, kind, &submit);
    step->task->tries = step->tries;
    release_if_read(scheduler, step);
    free(inputs);
    bytes_free(&args);
}

/* A step that has not succeeded, and that the stage comes after; or NULL. */
static const struct step *failure_before(const struct stage *stage)
{
    vec_each(need, &stage->needs)
        if (!need->is_for_data && need->stage->failed)
            return need->stage->failed;
    return NULL;
}

/* A step that was never submitted, and whose output is among these; or NULL. */
static const struct step *missing_maker(const struct scheduler *scheduler, const struct job *job,
                                        struct numbers inputs)
{
    for (size_t i = 0; i < inputs.count; i++)
        if (!held_buffer(scheduler, job->client, output_id(job, inputs.items[i])))
            return step_making(job, inputs.items[i]);
    return NULL;
}

/* A rerun would take the job's own result for its input. */
static bool would_read_result(const struct step *step)
{
    return step->stage->job->run > 1 && step->tries > 0 && step->overwriter &&
           step->overwriter->state == STEP_SUCCEEDED;
}

static void launch(struct scheduler *scheduler, struct step *step, const struct step *obstacle)
{
    struct job *job = step->stage->job;
    struct msg_step message = step_message(scheduler, step);
    if (!obstacle)
        obstacle = missing_maker(scheduler, job, message.inputs);
    if (job->is_cancelled)
        step_end(scheduler, step, STEP_CANCELLED, "its job was cancelled");
    else if (obstacle)
        step_skip(scheduler, step, obstacle);
    else if (would_read_result(step))
        step_end(scheduler, step, STEP_FAILED,
                 "the job has saved over this file since it was read");
    else
        submit(scheduler, step, &message);

    for (size_t i = 0; i < message.inputs.count; i++) {
        struct step *maker = step_making(job, message.inputs.items[i]);
        maker->readers--;
        release_if_read(scheduler, maker);
    }
    if (--step->stage->unsubmitted == 0)
        unblock_dependents(scheduler, step->stage, true);
}

void stages_run(struct scheduler *scheduler, size_t budget)
{
    struct list *due = &scheduler->history.due;
    for (struct stage *stage; budget > 0 && (stage = list_pop(due, struct stage, due_entry));) {
        const struct step *obstacle = failure_before(stage);
        for (; budget > 0 && stage->next < stage->step_count; stage->next++, budget--)
            if (is_unsubmitted(&stage->steps[stage->next]))
                launch(scheduler, &stage->steps[stage->next], obstacle);
        if (stage->next < stage->step_count)
            list_push_back(due, &stage->due_entry);
    }
}

/* The steps that have not been submitted end as their stages come due. */
void stages_cancel(struct scheduler *scheduler, struct job *job)
{
    RECORD(scheduler, job_cancelled, .job = job->number);
    job->is_cancelled = !job_has_ended(job);
    for (struct step *step = job->steps; step < job->steps + job->step_count; step++)
        if (step->task)
            task_fail(scheduler, step->task, NULL, TREADLE_CANCELLED, "its job was cancelled");
}
