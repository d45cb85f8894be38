/*
 * A job waits behind one input at a time: first until it is known where each will come from, and
 * then, once it has been admitted to memory, until each is usable. An input is usable if it is
 * resident, or if its producer has a ticket that the job can follow in stream order.
 */
#include "worker/core/internal.h"

/* ---- Waiting ---- */

/* So it has its room in the pool, or will get it from its producer. */
static bool is_on_its_way(const struct copy *input)
{
    return input->state == COPY_FETCHING || input->state >= COPY_LOADING ||
           (input->producer && input->producer->stage == JOB_ADMITTED);
}

bool input_is_known(const struct copy *input)
{
    return input->state >= COPY_REMOTE || is_on_its_way(input);
}

/* `*lane` is that of the producers so far. A job can follow only one. */
static bool is_usable(const struct copy *input, const struct job *job, struct lane **lane)
{
    if (input->state == COPY_RESIDENT)
        return true;
    const struct job *producer = input->producer;
    if (!producer || !producer->lane || producer->is_revoked ||
        (*lane && *lane != producer->lane) ||
        !executor_suits(producer->lane->executor, job->function))
        return false;
    *lane = producer->lane;
    return true;
}

void job_wake(struct worker_core *core, struct job *job)
{
    job->checked = 0;
    list_move_back(&core->woken, &job->entry);
}

void jobs_wake(struct worker_core *core, struct copy *copy)
{
    list_append_all(&core->woken, &copy->waiters);
}

/* A job that may have to wait for room must hold none meanwhile, nor may those that follow it. */
static void send_back(struct worker_core *core, struct job *job)
{
    admission_withdraw(core, job);
    job_wake(core, job);
    for (uint32_t i = 0; i < job->output_count; i++)
        jobs_wake(core, job->outputs[i]);
}

/* True if all its inputs will do. Otherwise it has been put where it is to wait. */
static bool check_inputs(struct worker_core *core, struct job *job, struct lane **lane)
{
    for (; job->checked < job->input_count; job->checked++) {
        struct copy *input = job->inputs[job->checked];
        if (job->stage == JOB_ADMITTED ? is_usable(input, job, lane) : input_is_known(input))
            continue;
        if (job->stage == JOB_ADMITTED && !is_on_its_way(input))
            send_back(core, job);
        else
            list_move_back(&input->waiters, &job->entry);
        return false;
    }
    return true;
}

static bool review_woken(struct worker_core *core)
{
    bool had_any = !list_is_empty(&core->woken);
    for (struct job *job; (job = list_pop(&core->woken, struct job, entry));) {
        struct lane *lane = NULL;
        if (!check_inputs(core, job, &lane))
            continue;
        if (job->stage == JOB_ADMITTED)
            list_push_back(&core->ready, &job->entry);
        else
            admission_enqueue(core, job);
    }
    return had_any;
}

static bool issue_tickets(struct worker_core *core)
{
    bool has_advanced = false;
    for (struct job *job; (job = list_first(&core->ready, struct job, entry));
         has_advanced = true) {
        struct lane *lane = NULL;
        job->checked = 0; /* a producer may have lost its ticket since */
        if (!check_inputs(core, job, &lane))
            continue;
        if (!(lane = lane_for(core, job, lane)))
            break;
        list_remove(&job->entry);
        ticket_issue(core, lane, job);
        for (uint32_t i = 0; i < job->output_count; i++)
            jobs_wake(core, job->outputs[i]);
        review_woken(core);
    }
    return has_advanced;
}

void jobs_run(struct worker_core *core)
{
    admission_unpark(core);
    do
        review_woken(core);
    while (admission_run(core) || issue_tickets(core));

    bool is_stuck = !list_is_empty(&core->parked) && core->admitted_count == 0;
    core->usage.stuck_count = is_stuck ? core->jobs.count : 0;
    if (!list_is_empty(&core->parked) && is_due(core, core->unpark_at))
        core->deadline = core->now;
}

/* ---- Beginning ---- */

static bool check_assignment(const struct worker_core *core, const struct msg_assign *assign,
                             struct error *err)
{
    bool is_valid = map_get(&core->functions, assign->function) &&
                    !id_map_get(&core->jobs, assign->attempt) &&
                    assign->inputs.count <= INPUT_LIMIT && assign->output_count <= OUTPUT_LIMIT &&
                    assign->memory <= ALLOCATION_LIMIT && assign->share <= WHOLE_SHARE;
    for (size_t i = 0; is_valid && i < assign->last_uses.count; i++)
        is_valid = assign->last_uses.items[i] < assign->inputs.count;
    for (size_t i = 0; is_valid && i < assign->output_count; i++) {
        const struct copy *output = id_map_get(&core->copies, assign->task + i);
        is_valid = !output || (output->state == COPY_ABSENT && !output->producer);
    }
    return is_valid ||
           fail(err, TREADLE_PROTOCOL, "the attempt %lu makes no sense", assign->attempt);
}

static void count_reader(struct worker_core *core, struct copy *input, int change)
{
    input->readers += change;
    spill_refile(core, input);
    fetch_reconsider(core, input);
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
    job->share = assign->share ? assign->share : WHOLE_SHARE;
    job->need = assign->memory;
    job->kill_at = NEVER;
    job->input_count = input_count;
    job->output_count = assign->output_count;
    job->inputs = (struct copy **)(job + 1);
    job->outputs = job->inputs + input_count;
    job->is_last_use = (bool *)(job->inputs + copy_count);

    for (size_t i = 0; i < input_count; i++) {
        job->inputs[i] = copy_acquire(core, assign->inputs.items[i]);
        count_reader(core, job->inputs[i], 1);
    }
    for (size_t i = 0; i < assign->last_uses.count; i++)
        job->is_last_use[assign->last_uses.items[i]] = true;
    for (size_t i = 0; i < job->output_count; i++) {
        job->outputs[i] = copy_acquire(core, assign->task + i);
        job->outputs[i]->producer = job;
    }
    must(id_map_put(&core->jobs, job->attempt, job));
    list_push_back(&core->woken, &job->entry);
    return true;
}

/* ---- Ending ---- */

static void end_run(struct worker_core *core, struct job *job)
{
    vec_each(block, &job->blocks)
        pool_free(&core->pool, *block);
    vec_free(&job->blocks);
    for (uint32_t i = 0; i < job->input_count && !job->has_overwritten; i++)
        if (job->is_last_use[i])
            job->inputs[i]->is_promised = false;
}

static void destroy(struct worker_core *core, struct job *job)
{
    end_run(core, job);
    admission_withdraw(core, job);
    list_remove(&job->entry);
    for (uint32_t i = 0; i < job->input_count; i++) {
        count_reader(core, job->inputs[i], -1);
        copy_release(core, job->inputs[i]);
    }
    for (uint32_t i = 0; i < job->output_count; i++) {
        job->outputs[i]->producer = NULL;
        copy_release(core, job->outputs[i]);
    }
    span_free(job->args);
    id_map_remove(&core->jobs, job->attempt);
    free(job);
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
    job->function->appetite = job->appetite;
}

void job_end(struct worker_core *core, struct job *job, uint64_t duration,
             const struct error *failure)
{
    if (job->is_revoked)
        REPORT(core, ended, job->attempt, duration, TREADLE_CANCELLED, .message = NULL);
    else if (failure)
        REPORT(core, ended, job->attempt, duration, failure->status, failure->message,
               job->outgrown_by);
    else
        publish(core, job, duration);
    if (job->stage == JOB_ADMITTED)
        note_movement(core);
    destroy(core, job);
}

/* One that has started is left to finish, or to be killed with its executor if it takes long. */
void job_revoke(struct worker_core *core, uint64_t attempt)
{
    struct job *job = id_map_get(&core->jobs, attempt);
    if (!job || job->is_revoked)
        return;
    job->is_revoked = true;
    if (!job->lane || ticket_take_back(job))
        job_end(core, job, 0, NULL);
    else
        job->lane->executor->revoked_count++;
}

static bool is_followed(const struct job *job)
{
    for (uint32_t i = 0; i < job->output_count; i++)
        if (job->outputs[i]->readers > 0)
            return true;
    return false;
}

void jobs_recall(struct worker_core *core, struct numbers attempts)
{
    core->scratch.count = 0;
    for (size_t i = 0; i < attempts.count; i++) {
        struct job *job = id_map_get(&core->jobs, attempts.items[i]);
        if (job && !is_followed(job) && (!job->lane || ticket_take_back(job))) {
            must(vec_push(&core->scratch, job->attempt));
            destroy(core, job);
        }
    }
    REPORT(core, recalled, {core->scratch.items, core->scratch.count});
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
    end_run(core, job);
    if (is_starved) {
        job->has_starved = true;
        job->need = min_u64(job->appetite, ALLOCATION_LIMIT);
        send_back(core, job);
    } else {
        job_wake(core, job);
    }
}
