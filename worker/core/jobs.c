/*
 * A job waits behind one input at a time. An input is usable once it is resident, or once its
 * producer has a ticket with an executor that the job can share: it will then run in stream order.
 */
#include "worker/core/state.h"

/* ---- Waiting ---- */

static bool is_usable(const struct copy *input, const struct job *job)
{
    if (input->state == COPY_RESIDENT)
        return true;
    const struct job *producer = input->producer;
    return producer && producer->executor && !producer->is_revoked &&
           executor_suits(producer->executor, job->function);
}

/* True if it is ready. */
static bool advance(struct job *job)
{
    while (job->checked < job->input_count && is_usable(job->inputs[job->checked], job))
        job->checked++;
    if (job->checked < job->input_count)
        list_move_back(&job->inputs[job->checked]->waiters, &job->entry);
    return job->checked == job->input_count;
}

void job_reconsider(struct worker_core *core, struct job *job)
{
    if (advance(job))
        list_move_back(&core->ready, &job->entry);
}

void jobs_wake(struct worker_core *core, struct copy *copy)
{
    struct list woken;
    list_init(&woken);
    list_append_all(&woken, &copy->waiters);
    for (struct job *job; (job = list_pop(&woken, struct job, entry));)
        job_reconsider(core, job);
}

void jobs_run(struct worker_core *core)
{
    for (struct job *job; (job = list_first(&core->ready, struct job, entry));) {
        struct executor *executor = executor_for(core, job);
        if (!executor)
            return;
        job->checked = 0; /* a producer may have lost its ticket since */
        if (!advance(job))
            continue;
        list_remove(&job->entry);
        ticket_issue(executor, job);
        for (uint32_t i = 0; i < job->output_count; i++)
            jobs_wake(core, job->outputs[i]);
    }
}

/* ---- Beginning and ending ---- */

static bool check_assignment(const struct worker_core *core, const struct msg_assign *assign,
                             struct error *err)
{
    bool is_valid = map_get(&core->functions, assign->function) &&
                    !map_get(&core->jobs, assign->attempt) && assign->inputs.count <= INPUT_LIMIT &&
                    assign->output_count <= OUTPUT_LIMIT;
    for (size_t i = 0; is_valid && i < assign->last_uses.count; i++)
        is_valid = assign->last_uses.items[i] < assign->inputs.count;
    for (size_t i = 0; is_valid && i < assign->output_count; i++) {
        const struct copy *output = map_get(&core->copies, assign->task + i);
        is_valid = !output || (output->state == COPY_ABSENT && !output->producer);
    }
    return is_valid ||
           fail(err, TREADLE_PROTOCOL, "the attempt %lu makes no sense", assign->attempt);
}

bool job_assign(struct worker_core *core, const struct msg_assign *assign, struct error *err)
{
    if (!check_assignment(core, assign, err))
        return false;

    size_t input_count = assign->inputs.count;
    size_t copy_count = input_count + assign->output_count;
    struct job *job = must_alloc(sizeof *job + copy_count * sizeof(struct copy *) + input_count);
    job->attempt = assign->attempt;
    job->function = map_get(&core->functions, assign->function);
    job->args = must_copy(assign->args);
    job->input_count = input_count;
    job->output_count = assign->output_count;
    job->inputs = (struct copy **)(job + 1);
    job->outputs = job->inputs + input_count;
    job->is_last_use = (bool *)(job->inputs + copy_count);
    list_init(&job->entry);
    list_init(&job->request.entry);

    for (size_t i = 0; i < input_count; i++) {
        job->inputs[i] = copy_acquire(core, assign->inputs.items[i]);
        job->inputs[i]->readers++;
    }
    for (size_t i = 0; i < assign->last_uses.count; i++)
        job->is_last_use[assign->last_uses.items[i]] = true;
    for (size_t i = 0; i < job->output_count; i++) {
        job->outputs[i] = copy_acquire(core, assign->task + i);
        job->outputs[i]->producer = job;
    }
    must(map_put(&core->jobs, job->attempt, job));
    job_reconsider(core, job);
    return true;
}

static void free_memory(struct worker_core *core, struct job *job)
{
    vec_each(block, &job->blocks)
        pool_free(&core->pool, *block);
    vec_free(&job->blocks);
    pool_free(&core->pool, job->reservation);
    job->reservation = NULL;
}

static void publish(struct worker_core *core, const struct job *job, uint64_t duration)
{
    for (uint32_t i = 0; i < job->output_count; i++) {
        struct copy *output = job->outputs[i];
        copy_list(output);
        if (output->size > 0 || output->layout.size > 0)
            REPORT(core, output, job->attempt, i, output->size, output->layout, output->value);
    }
    REPORT(core, ended, .attempt = job->attempt, .duration = duration);
}

void job_end(struct worker_core *core, struct job *job, uint64_t duration,
             const struct error *failure)
{
    if (job->is_revoked)
        REPORT(core, ended, .attempt = job->attempt, .status = TREADLE_CANCELLED);
    else if (failure)
        REPORT(core, ended, job->attempt, duration, failure->status, failure->message);
    else
        publish(core, job, duration);

    list_remove(&job->entry);
    list_remove(&job->request.entry);
    for (uint32_t i = 0; i < job->input_count; i++) {
        job->inputs[i]->readers--;
        copy_release(core, job->inputs[i]);
    }
    for (uint32_t i = 0; i < job->output_count; i++) {
        job->outputs[i]->producer = NULL;
        copy_release(core, job->outputs[i]);
    }
    free_memory(core, job);
    span_free(job->args);
    map_remove(&core->jobs, job->attempt);
    free(job);
}

/* One that has started is left to finish, or to be killed with its executor if it takes long. */
void job_revoke(struct worker_core *core, uint64_t attempt)
{
    struct job *job = map_get(&core->jobs, attempt);
    if (!job)
        return;
    job->is_revoked = true;
    if (!job->executor || ticket_take_back(job))
        job_end(core, job, 0, NULL);
}

/* ---- Running again ---- */

static void on_room(struct worker_core *core, struct request *request, struct block *block)
{
    struct job *job = CONTAINER_OF(request, struct job, request);
    job->reservation = block;
    job_reconsider(core, job);
}

static void on_no_room(struct worker_core *core, struct request *request, const struct error *why)
{
    job_end(core, CONTAINER_OF(request, struct job, request), 0, why);
}

void job_rerun(struct worker_core *core, struct job *job, bool is_starved)
{
    if (job->is_revoked || job->has_overwritten) {
        struct error why;
        error_set(&why, is_starved ? TREADLE_NO_MEMORY : TREADLE_LOST,
                  "it cannot run again, since it had taken over an input when %s",
                  is_starved ? "memory ran out" : "its executor ended");
        job_end(core, job, 0, &why);
        return;
    }
    free_memory(core, job);
    job->checked = 0;
    if (!is_starved) {
        job_reconsider(core, job);
        return;
    }
    job->request.size = job->appetite;
    job->request.granted = on_room;
    job->request.refused = on_no_room;
    memory_request(core, &job->request);
}
