/*
 * Executors start on demand, one for each runtime, and retire when idle or to make way. Only one
 * has tickets at a time, since a worker runs one task at a time.
 */
#include "worker/core/state.h"

/* How long a revoked task may run on. Most end by themselves, which spares the executor. */
#define CANCEL_PATIENCE (500 * MILLISECOND)
#define RETIRE_PATIENCE (5 * SECOND)

/* Plugins cannot be unloaded safely, so an executor that has loaded this many is replaced. */
enum {
    CODE_COUNT_LIMIT = 64
};

struct executor *executor_by_id(const struct worker_core *core, uint64_t id)
{
    list_each(executor, &core->executors, struct executor, entry)
        if (executor->id == id)
            return executor;
    return NULL;
}

bool executor_suits(const struct executor *executor, const struct definition *function)
{
    const struct msg_function *ours = &executor->runtime;
    const struct msg_function *wanted = &function->message;
    return executor->state <= EXECUTOR_RUNNING &&
           (map_get(&executor->functions, wanted->id) ||
            (strcmp(ours->language, wanted->language) == 0 &&
             strcmp(ours->interpreter, wanted->interpreter) == 0 &&
             strcmp(ours->import_path, wanted->import_path) == 0));
}

void executors_forget_function(struct worker_core *core, uint64_t id)
{
    list_each(executor, &core->executors, struct executor, entry)
        if (map_remove(&executor->functions, id))
            COMMAND(executor, forget_function, id);
}

/* ---- Starting and retiring ---- */

static void start(struct worker_core *core, const struct msg_function *function)
{
    struct executor *executor = NEW(struct executor);
    executor->id = ++core->last_id;
    executor->runtime.language = must_copy_text(function->language);
    executor->runtime.interpreter = must_copy_text(function->interpreter);
    executor->runtime.import_path = must_copy_text(function->import_path);
    executor->kill_at = NEVER;
    executor->idle_since = core->now;
    list_init(&executor->request.entry);
    list_push_back(&core->executors, &executor->entry);
    act(core, (struct worker_action){
                  .kind = START_EXECUTOR, .id = executor->id, .function = &executor->runtime});
}

void executor_started(struct worker_core *core, struct executor *executor, struct claims *claims)
{
    executor->state = EXECUTOR_RUNNING;
    executor->claims = claims;
    COMMAND(executor, start_executor, core->options.device, core->options.name, core->options.spin);
    slabs_share(core, executor);
}

static void retire(struct worker_core *core, struct executor *executor)
{
    executor->state = EXECUTOR_RETIRING;
    executor->kill_at = core->now + RETIRE_PATIENCE;
    COMMAND(executor, retire, );
}

static struct job *oldest_job(const struct executor *executor)
{
    return in_flight(executor) ? executor->tickets[(executor->last_finished + 1) % TICKET_WINDOW]
                               : NULL;
}

static bool can_take(const struct executor *executor, const struct job *job)
{
    const struct job *oldest = oldest_job(executor);
    if (executor->state != EXECUTOR_RUNNING || in_flight(executor) == TICKET_WINDOW)
        return false;
    return in_flight(executor) == 0 || !(job->is_suspect || (oldest && oldest->is_suspect));
}

struct executor *executor_for(struct worker_core *core, const struct job *job)
{
    struct executor *suitable = NULL;
    struct executor *longest_idle = NULL;
    size_t count = 0;
    bool one_is_leaving = false;
    list_each(executor, &core->executors, struct executor, entry) {
        if (executor_suits(executor, job->function))
            suitable = executor;
        else if (in_flight(executor) > 0)
            return NULL;
        else if (executor->state != EXECUTOR_RUNNING)
            one_is_leaving = true;
        else if (!longest_idle || executor->idle_since < longest_idle->idle_since)
            longest_idle = executor;
        count++;
    }

    if (suitable)
        return can_take(suitable, job) ? suitable : NULL;
    if (count < core->options.max_executors)
        start(core, &job->function->message);
    else if (longest_idle && !one_is_leaving)
        retire(core, longest_idle);
    return NULL;
}

void executors_run(struct worker_core *core)
{
    list_each(executor, &core->executors, struct executor, entry) {
        const struct job *oldest = oldest_job(executor);
        if (oldest && oldest->is_revoked)
            executor->kill_at = min_u64(executor->kill_at, core->now + CANCEL_PATIENCE);

        if (executor->state == EXECUTOR_RUNNING && in_flight(executor) == 0 &&
            (executor->codes.count >= CODE_COUNT_LIMIT ||
             is_due(core, time_after(executor->idle_since, core->options.idle_timeout))))
            retire(core, executor);

        if (executor->state != EXECUTOR_KILLED && is_due(core, executor->kill_at)) {
            executor->state = EXECUTOR_KILLED;
            act(core, (struct worker_action){.kind = KILL_EXECUTOR, .id = executor->id});
        }
    }
}

/* ---- Dying ---- */

/* Takes every job out of the ring, oldest first. Returns how many had been started. */
static size_t empty_ring(struct executor *executor, struct list *jobs)
{
    size_t started = 0;
    while (in_flight(executor) > 0) {
        struct job *job = executor->tickets[++executor->last_finished % TICKET_WINDOW];
        if (!job)
            continue;
        job->was_started = !ticket_take_back(job);
        job->executor = NULL;
        started += job->was_started;
        list_push_back(jobs, &job->entry);
    }
    return started;
}

/*
 * A task is blamed for a crash only if no other had been started. Otherwise each runs again alone,
 * and the guilty one shows itself. An executor that fails before any task would only fail again,
 * so then the job that it was started for is failed.
 */
static void settle_jobs(struct worker_core *core, struct executor *executor,
                        const struct error *cause)
{
    bool crashed = executor->state != EXECUTOR_KILLED;
    bool has_worked = executor->last_finished > 0;
    struct list jobs;
    list_init(&jobs);
    size_t started = empty_ring(executor, &jobs);

    struct list *waiting = executor->claims ? &jobs : &core->ready;
    if (crashed && !has_worked && started == 0 && !list_is_empty(waiting))
        job_end(core, CONTAINER_OF(waiting->next, struct job, entry), 0, cause);

    for (struct job *job; (job = list_pop(&jobs, struct job, entry));) {
        job->is_suspect |= crashed && job->was_started;
        if (crashed && job->was_started && started == 1)
            job_end(core, job, 0, cause);
        else
            job_rerun(core, job, false);
    }
}

/* Only now, with the process reaped, can its blocks be used for anything else. */
void executor_exited(struct worker_core *core, struct executor *executor,
                     const struct error *failure)
{
    list_remove(&executor->entry);
    list_remove(&executor->request.entry);
    settle_jobs(core, executor, executor->last_words.status ? &executor->last_words : failure);
    lease_end(core, executor);
    core->last_movement = core->now;

    ticket_forget_results(executor);
    vec_free(&executor->results);
    vec_free(&executor->codes);
    map_free(&executor->functions);
    map_free(&executor->slabs);
    bytes_free(&executor->outboxes.control);
    bytes_free(&executor->outboxes.work);
    free((char *)executor->runtime.language);
    free((char *)executor->runtime.interpreter);
    free((char *)executor->runtime.import_path);
    free(executor);
}
