#include "scheduler/core/jobs.h"

/* Listing them all stays quick. */
enum {
    ENDED_JOB_LIMIT = 10000
};

void history_init(struct history *history)
{
    list_init(&history->all);
    list_init(&history->ended);
    list_init(&history->logs);
    list_init(&history->due);
}

/* ---- Beginning and ending ---- */

uint64_t job_client_id(uint64_t number)
{
    return SESSION_ID_LIMIT + number % SESSION_ID_LIMIT;
}

struct job *job_enter(struct scheduler *scheduler, struct client *submitter, uint64_t number,
                      struct error *err)
{
    struct history *history = &scheduler->history;
    struct job *job = job_read(scheduler, submitter, err);
    if (!job)
        return NULL;
    job->number = submitter->last_job = number;
    job->client = submitter;
    if (submitter->peer.id != job_client_id(number)) {
        job->client = client_create(scheduler, job_client_id(number), job->name);
        functions_copy(scheduler, submitter, job->client);
    }
    job->client->job = job;
    job->submitted_at = job->run_at = date_of(scheduler);
    job->version = scheduler->inheritance.incarnation << VERSION_BITS;
    list_init(&job->ended_entry);
    list_push_back(&history->all, &job->entry);
    must(map_put(&history->jobs, number, job));
    history->last_job = max_u64(history->last_job, number);
    return job;
}

static void leave_the_ended(struct history *history, struct job *job)
{
    if (list_is_empty(&job->ended_entry))
        return;
    list_remove(&job->ended_entry);
    history->ended_count--;
    history->ended_bytes -= job->size;
}

void job_begin_run(struct scheduler *scheduler, struct job *job)
{
    leave_the_ended(&scheduler->history, job);
    if (job->run++ > 0) {
        job->run_at = date_of(scheduler);
        job->is_cancelled = false;
        RECORD(scheduler, job_reran, .job = job->number, .date = job->run_at);
    }
    stages_begin(scheduler, job);
    if (job_has_ended(job))
        job_end(scheduler, job);
}

void job_end(struct scheduler *scheduler, struct job *job)
{
    struct history *history = &scheduler->history;
    job->ended_at = date_of(scheduler);
    RECORD(scheduler, job_ended, .job = job->number, .date = job->ended_at);
    list_push_back(&history->ended, &job->ended_entry);
    history->ended_count++;
    history->ended_bytes += job->size;
    /* Some may be making lost results again. */
    list_each(task, &job->client->tasks, struct task, client_entry)
        task_fail(scheduler, task, NULL, TREADLE_CANCELLED, "its job has ended");
    functions_unship(scheduler, job->client);
}

void job_forget(struct scheduler *scheduler, struct job *job)
{
    leave_the_ended(&scheduler->history, job);
    RECORD(scheduler, job_forgotten, .job = job->number);
    job_unfollow(scheduler, job);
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
        job_forget(scheduler, list_first(&history->ended, struct job, ended_entry));
}

void history_free(struct scheduler *scheduler)
{
    list_each(job, &scheduler->history.all, struct job, entry)
        job_forget(scheduler, job);
    map_free(&scheduler->history.jobs);
}

/* ---- Messages ---- */

static bool add_to_draft(struct client *client, const struct message *message, struct error *err)
{
    if (message->type == MSG_job_spec)
        bytes_clear(&client->draft);
    must(message_encode(&client->draft, message->type, &message->step));
    return client->draft.size <= JOB_LIMIT || fail(err, TREADLE_PROTOCOL, "a job is too large");
}

/* With no draft, the client is asking again, since a restart has lost the answer. */
static bool start(struct scheduler *scheduler, struct client *client, struct asker asker,
                  struct error *err)
{
    if (client->draft.size > 0) {
        uint64_t number = scheduler->history.last_job + 1;
        while (map_get(&scheduler->peers, job_client_id(number)))
            number++;
        if (!job_enter(scheduler, client, number, err))
            return false;
        RECORD(scheduler, job_began, .job = number, .date = date_of(scheduler),
               .client = client->peer.id);
    }
    promise(scheduler, asker, client->last_job);
    return client->last_job || fail(err, TREADLE_PROTOCOL, "there is no draft to start");
}

static void cancel(struct scheduler *scheduler, struct asker asker, uint64_t number)
{
    struct job *job = job_asked_for(scheduler, asker, number);
    if (!job)
        return;
    stages_cancel(scheduler, job);
    promise(scheduler, asker, number);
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
    if (scheduler->recorder.problem) {
        refuse(scheduler, asker, TREADLE_SYSTEM, "the rerun is refused: %s",
               scheduler->recorder.problem);
        return;
    }
    if (job->counts[STEP_SUCCEEDED] < job->step_count)
        job_begin_run(scheduler, job);
    promise(scheduler, asker, number);
}

bool job_on_message(struct scheduler *scheduler, struct client *client,
                    const struct message *message, struct error *err)
{
    struct asker asker = {client->peer.id, message->start_job.request};
    switch (message->type) {
    case MSG_job_spec:
    case MSG_stage:
    case MSG_step:
        return add_to_draft(client, message, err);
    case MSG_start_job:
        return start(scheduler, client, asker, err);
    case MSG_cancel_job:
        cancel(scheduler, asker, message->cancel_job.job);
        return true;
    case MSG_read_pieces:
        followers_read(scheduler, asker, &message->read_pieces);
        return true;
    case MSG_await_pieces:
        followers_await(scheduler, asker, message->await_pieces.job);
        return true;
    case MSG_rerun_job:
        rerun(scheduler, asker, message->rerun_job.job);
        return true;
    default:
        return job_on_query(scheduler, client, message, err);
    }
}
