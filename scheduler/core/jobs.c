#include "scheduler/core/jobs.h"

/* Listing them all stays quick. */
enum {
    ENDED_JOB_LIMIT = 10000
};

/* Above these bits a step's version holds the epoch, so that it rises across restarts. */
enum {
    VERSION_BITS = 40
};

void history_init(struct history *history)
{
    list_init(&history->all);
    list_init(&history->ended);
    list_init(&history->logs);
    list_init(&history->due);
}

/* ---- Beginning and ending ---- */

static uint64_t client_id_of(uint64_t job)
{
    return SESSION_ID_LIMIT + job % SESSION_ID_LIMIT;
}

/* The job gets a client of its own, with a copy of its submitter's functions. */
static void enter(struct scheduler *scheduler, struct job *job, struct client *submitter)
{
    struct history *history = &scheduler->history;
    do
        job->number = ++history->last_job;
    while (map_get(&scheduler->peers, client_id_of(job->number)));
    job->client = client_create(scheduler, client_id_of(job->number), job->name);
    job->client->job = job;
    functions_copy(scheduler, submitter, job->client);
    submitter->last_job = job->number;

    job->submitted_at = date_of(scheduler);
    job->version = scheduler->options.epoch << VERSION_BITS;
    list_init(&job->ended_entry);
    list_push_back(&history->all, &job->entry);
    must(map_put(&history->jobs, job->number, job));
}

static void leave_the_ended(struct history *history, struct job *job)
{
    if (list_is_empty(&job->ended_entry))
        return;
    list_remove(&job->ended_entry);
    history->ended_count--;
    history->ended_bytes -= job->size;
}

static void begin_run(struct scheduler *scheduler, struct job *job)
{
    leave_the_ended(&scheduler->history, job);
    job->run++;
    job->run_at = date_of(scheduler);
    job->is_cancelled = false;
    stages_begin(scheduler, job);
    if (job_has_ended(job))
        job_end(scheduler, job);
}

void job_end(struct scheduler *scheduler, struct job *job)
{
    struct history *history = &scheduler->history;
    job->ended_at = date_of(scheduler);
    list_push_back(&history->ended, &job->ended_entry);
    history->ended_count++;
    history->ended_bytes += job->size;
    list_each(task, &job->client->tasks, struct task,
              client_entry) /* some may be remaking results */
        task_fail(scheduler, task, NULL, TREADLE_CANCELLED, "its job has ended");
    functions_unship(scheduler, job->client);
}

static void forget(struct scheduler *scheduler, struct job *job)
{
    leave_the_ended(&scheduler->history, job);
    list_remove(&job->entry);
    map_remove(&scheduler->history.jobs, job->number);
    job->client->job = NULL;
    peer_remove(scheduler, &job->client->peer);
    job_free(scheduler, job);
}

void history_trim(struct scheduler *scheduler)
{
    struct history *history = &scheduler->history;
    while (history->ended_count > ENDED_JOB_LIMIT ||
           (history->ended_count > 1 && history->ended_bytes > scheduler->options.history_limit))
        forget(scheduler, list_first(&history->ended, struct job, ended_entry));
}

void history_free(struct scheduler *scheduler)
{
    list_each(job, &scheduler->history.all, struct job, entry)
        forget(scheduler, job);
    map_free(&scheduler->history.jobs);
}

/* ---- Messages ---- */

static bool add_to_draft(struct client *client, const struct message *message, struct error *err)
{
    if (message->type == MSG_draft_job)
        bytes_clear(&client->draft);
    must(message_encode(&client->draft, message->type, &message->step));
    return client->draft.size <= JOB_LIMIT || fail(err, TREADLE_PROTOCOL, "a job is too large");
}

/* With no draft, the client is asking again, since a restart has lost the answer. */
static bool start(struct scheduler *scheduler, struct client *client, struct asker asker,
                  struct error *err)
{
    if (client->draft.size > 0) {
        struct job *job = job_read(scheduler, client, err);
        if (!job)
            return false;
        enter(scheduler, job, client);
        begin_run(scheduler, job);
    }
    const struct job *job = job_asked_for(scheduler, asker, client->last_job);
    if (job)
        job_answer(scheduler, asker, job);
    return true;
}

static void cancel(struct scheduler *scheduler, struct asker asker, uint64_t number)
{
    struct job *job = job_asked_for(scheduler, asker, number);
    if (!job)
        return;
    stages_cancel(scheduler, job);
    job_answer(scheduler, asker, job);
}

static void rerun(struct scheduler *scheduler, struct asker asker, uint64_t number)
{
    struct job *job = job_asked_for(scheduler, asker, number);
    if (!job)
        return;
    if (!job_has_ended(job) || job->run == RUN_LIMIT) {
        refuse(scheduler, asker, TREADLE_INVALID, "job %lu %s", number,
               job_has_ended(job) ? "has been rerun too often" : "has not ended yet");
        return;
    }
    if (job->counts[STEP_SUCCEEDED] < job->step_count)
        begin_run(scheduler, job);
    job_answer(scheduler, asker, job);
}

bool job_on_message(struct scheduler *scheduler, struct client *client,
                    const struct message *message, struct error *err)
{
    struct asker asker = {client->peer.id, message->start_job.request};
    switch (message->type) {
    case MSG_draft_job:
    case MSG_stage:
    case MSG_step:
        return add_to_draft(client, message, err);
    case MSG_start_job:
        return start(scheduler, client, asker, err);
    case MSG_cancel_job:
        cancel(scheduler, asker, message->cancel_job.job);
        return true;
    case MSG_rerun_job:
        rerun(scheduler, asker, message->rerun_job.job);
        return true;
    default:
        return job_on_query(scheduler, client, message, err);
    }
}
