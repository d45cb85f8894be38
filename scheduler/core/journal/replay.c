/*
 * A record is applied by the same functions that made it. Nothing is sent or placed meanwhile, so
 * the way in which one release schedules has no bearing on what the next one reads.
 *
 * The journal does not follow lost results being made again. So a record may be about a buffer that
 * is no longer there, or a task that has ended already. Such a record is passed over.
 */
#include "scheduler/core/journal/replay.h"

#include "common/config/settings.h"
#include "proto/messages/ids.h"
#include "proto/messages/step_state.h"
#include "scheduler/core/data/client_copies.h"
#include "scheduler/core/graph/failing.h"
#include "scheduler/core/graph/gc.h"
#include "scheduler/core/graph/lineage.h"
#include "scheduler/core/graph/names.h"
#include "scheduler/core/handlers/locks.h"
#include "scheduler/core/handlers/membership.h"
#include "scheduler/core/jobs/jobs.h"
#include "scheduler/core/jobs/stages.h"
#include "scheduler/core/journal/replay_actors.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/alias.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/steps/endings.h"
#include "scheduler/core/steps/step_log.h"
#include "scheduler/core/tasks/completion.h"
#include "scheduler/core/tasks/submit.h"
#include "scheduler/core/turn/background.h"
#include "scheduler/core/turn/router.h"

#include <assert.h>

static bool fail_as_unknown(struct error *err)
{
    return fail(err, TREADLE_INVALID, "a record is about something that is not there");
}

/* ---- Peers ---- */

static void on_began(struct scheduler *scheduler, const struct msg_began *record)
{
    scheduler->identity = (struct scheduler_identity){
        .epoch = record->epoch, .incarnation = record->incarnation, .last_peer = record->last_peer};
    scheduler->jobs->last_number = record->last_job;
}

static bool on_left(struct scheduler *scheduler, const struct msg_left *record, struct error *err)
{
    struct peer *peer = peer_by_id(scheduler, record->peer);
    if (!peer)
        return fail_as_unknown(err);
    membership_remove(scheduler, peer);
    return true;
}

static bool on_heard(struct scheduler *scheduler, const struct msg_heard *record, struct error *err)
{
    struct peer *peer = peer_by_id(scheduler, record->peer);
    if (!peer)
        return fail_as_unknown(err);
    peer->batch = record->batch;

    /* If the batch has a mistake, the client was sent away for it, and a later record says so. */
    struct error ignored;
    if (peer->role == PROGRAM_CLIENT)
        (void)router_deliver(scheduler, peer, record->messages, &ignored);
    return true;
}

static bool on_kept_client(struct scheduler *scheduler, const struct msg_kept_client *record,
                           struct error *err)
{
    struct client *client = client_by_id(scheduler, record->peer);
    if (!client)
        return fail_as_unknown(err);
    client->last_id = record->last_id;
    client->last_job = record->last_job;
    return true;
}

static bool on_lock(struct scheduler *scheduler, const struct msg_lock *record, struct error *err)
{
    struct client *client = client_by_id(scheduler, owner_of_id(record->request));
    if (!client || map_get(&client->lock_requests, record->request))
        return fail_as_unknown(err);
    locks_add_request(scheduler, client, record);
    return true;
}

/* ---- Tasks ---- */

static bool restore_task(struct scheduler *scheduler, struct client *client,
                         const struct msg_submit *record, struct error *err)
{
    struct function *function = function_by_id(scheduler, record->function);
    if (!client || !function)
        return fail_as_unknown(err);
    struct task_class *task_class = submit_find_class(scheduler, client, function, record, err);
    if (!task_class)
        return false;

    struct task *task = submit_checked_task(scheduler, client, task_class, record);
    struct step *step = step_of_task_id(client, task->id);
    if (step && !step_has_ended(step)) {
        step->task = task;
        task->tries = step->tries;
    }
    return true;
}

/*
 * Only a snapshot has `submit` as a record. One with no function is a put. It may also be what is
 * left of a task whose client has gone, which is no different from a put that has no copy.
 */
static bool on_submit(struct scheduler *scheduler, const struct msg_submit *record,
                      struct error *err)
{
    if (!submit_check_limits(record, err))
        return false;
    for (size_t i = 0; i < record->inputs.count; i++)
        if (!buffer_by_id(scheduler, record->inputs.items[i]))
            return fail_as_unknown(err);

    struct client *client = client_by_id(scheduler, owner_of_id(record->task));
    if (record->function)
        return restore_task(scheduler, client, record, err);
    task_make_put(task_create(scheduler, client, record->task, record->output_count), record->args);
    return true;
}

/* Returns the task that has an output with that id, or NULL if there is none or it has ended. */
static struct task *unfinished_task(const struct scheduler *scheduler, uint64_t id)
{
    const struct buffer *buffer = buffer_by_id(scheduler, id);
    return buffer && buffer->task->state != TASK_ENDED ? buffer->task : NULL;
}

static void on_kept_task(struct scheduler *scheduler, const struct msg_kept_task *record)
{
    struct task *task = unfinished_task(scheduler, record->task);
    if (!task)
        return;
    task->is_revived = record->is_revived;
    task->is_unrepeatable |= record->is_unrepeatable;
    if (!task->put)
        return;
    task->put->replica_count = record->replicas;
    task->put->lacks_copy = record->lacks_copy;
    if (record->has_copy && task->client)
        client_copies_add(task);
}

static void on_progressed(struct scheduler *scheduler, const struct msg_progressed *record)
{
    struct task *task = unfinished_task(scheduler, record->task);
    if (!task)
        return;
    task->tries = record->tries;
    task->retries_left = record->retries;
    task->sent_to = record->sent_to;
    if (task->instance && !task->sent_to)
        task->instance->is_constructed = false;
    task_set_losses(task, record->losses, record->lost_workers);
}

static void on_succeeded(struct scheduler *scheduler, const struct msg_succeeded *record)
{
    struct task *task = unfinished_task(scheduler, record->task);
    if (!task)
        return;
    task->references++; /* since succeeding may free it */
    completion_succeed(scheduler, task);
    if (record->is_spent)
        lineage_forget(scheduler, task);
    gc_unreference_task(scheduler, task);
}

/* ---- Buffers ---- */

static void on_described(struct scheduler *scheduler, const struct msg_described *record)
{
    if (unfinished_task(scheduler, record->buffer))
        buffer_describe(buffer_by_id(scheduler, record->buffer), record->size, record->layout,
                        record->value);
}

static void on_failed(struct scheduler *scheduler, const struct msg_failed *record)
{
    struct buffer *buffer = buffer_by_id(scheduler, record->buffer);
    if (!buffer)
        return;
    struct failure *failure = failure_from_message(record);
    if (buffer->state == BUFFER_READY)
        completion_lose_buffer(scheduler, buffer, failure);
    else
        fail_task_with(scheduler, buffer->task, failure);
    failure_release(failure);
}

static void on_kept_alias(struct scheduler *scheduler, const struct msg_kept_alias *record)
{
    struct buffer *buffer = buffer_by_id(scheduler, record->buffer);
    if (!buffer)
        return;
    struct client *client = client_by_id(scheduler, owner_of_id(record->id));
    if (client)
        alias_create_for_client(buffer, client, record->id);
    else if (!names_find(scheduler, record->name))
        names_add(scheduler, record->name, buffer)->stamp = record->stamp;
}

static void on_kept_released(struct scheduler *scheduler, const struct msg_kept_released *record)
{
    for (size_t i = 0; i < record->buffers.count; i++) {
        struct buffer *buffer = buffer_by_id(scheduler, record->buffers.items[i]);
        if (buffer) {
            buffer->is_held = false;
            gc_check_buffer(scheduler, buffer);
        }
    }
}

/* ---- Jobs ---- */

static struct job *add_job(struct scheduler *scheduler, uint64_t submitter_id, uint64_t number,
                           struct error *err)
{
    struct client *submitter = client_by_id(scheduler, submitter_id);
    if (!submitter || job_by_number(scheduler, number)) {
        fail_as_unknown(err);
        return NULL;
    }
    return jobs_add(scheduler, submitter, number, err);
}

static bool on_job_began(struct scheduler *scheduler, const struct msg_job_began *record,
                         struct error *err)
{
    struct job *job = add_job(scheduler, record->client, record->job, err);
    if (!job)
        return false;
    job->submitted_at = record->date;
    job->run_at = record->date;
    jobs_begin_run(scheduler, job);
    return true;
}

static bool on_kept_job(struct scheduler *scheduler, const struct msg_kept_job *record,
                        struct error *err)
{
    struct job *job = add_job(scheduler, job_client_id(record->job), record->job, err);
    if (!job)
        return false;
    job->run = record->run;
    job->submitted_at = record->submitted_at;
    job->run_at = record->run_at;
    job->ended_at = record->ended_at;
    job->is_cancelled = record->is_cancelled;
    return true;
}

/*
 * Cancels whatever is left of a job's run, and returns the job. When the job was recorded as ended,
 * rerun or forgotten, nothing of it was left to run either.
 */
static struct job *finish_run(struct scheduler *scheduler, uint64_t number, struct error *err)
{
    struct job *job = job_by_number(scheduler, number);
    if (!job) {
        fail_as_unknown(err);
        return NULL;
    }
    stages_cancel(scheduler, job);
    background_finish(scheduler);
    return job;
}

static bool on_job_ended(struct scheduler *scheduler, const struct msg_job_ended *record,
                         struct error *err)
{
    struct job *job = finish_run(scheduler, record->job, err);
    if (!job)
        return false;
    job->ended_at = record->date;
    return true;
}

static bool on_job_reran(struct scheduler *scheduler, const struct msg_job_reran *record,
                         struct error *err)
{
    struct job *job = finish_run(scheduler, record->job, err);
    if (!job)
        return false;
    jobs_begin_run(scheduler, job);
    job->run_at = record->date;
    return true;
}

static bool on_job_forgotten(struct scheduler *scheduler, const struct msg_job_forgotten *record,
                             struct error *err)
{
    struct job *job = finish_run(scheduler, record->job, err);
    if (!job)
        return false;
    jobs_forget(scheduler, job);
    return true;
}

/* Returns NULL if there is no such step. */
static struct step *find_step(const struct scheduler *scheduler, uint64_t number, uint64_t index)
{
    struct job *job = job_by_number(scheduler, number);
    return job && index < job->step_count ? &job->steps[index] : NULL;
}

static bool on_step_ran(struct scheduler *scheduler, const struct msg_step_ran *record,
                        struct error *err)
{
    struct step *step = find_step(scheduler, record->job, record->step);
    if (!step)
        return fail_as_unknown(err);
    step_set_worker(step, *record->worker ? record->worker : NULL);
    step->tries = record->tries;
    step->duration = record->duration;

    bool has_ended = record->state >= STEP_SUCCEEDED && record->state < STEP_STATE_COUNT;
    if (has_ended) { /* only a snapshot says so; otherwise it follows from the step's task */
        step_set_cause(step, *record->cause ? record->cause : NULL);
        step_set_state(step, record->state);
    }
    return true;
}

static bool on_logged(struct scheduler *scheduler, const struct msg_logged *record,
                      struct error *err)
{
    struct step *step = find_step(scheduler, record->job, record->step);
    if (!step)
        return fail_as_unknown(err);
    step_log_append(scheduler, step, record->text, record->skipped);
    return true;
}

static void on_snapshot_ended(struct scheduler *scheduler)
{
    list_each(job, &scheduler->jobs->all, struct job, entry) {
        uint64_t ended_at = job->ended_at;
        stages_resume(scheduler, job);
        end_job_if_done(scheduler, job);
        job->ended_at = ended_at;
    }
}

/* ---- Records ---- */

static bool apply_record(struct scheduler *scheduler, const struct message *record,
                         struct error *err)
{
    switch (record->type) {
    case MSG_began:
        on_began(scheduler, &record->began);
        return true;
    case MSG_arrived:
        return membership_on_arrived(scheduler, &record->arrived, err);
    case MSG_left:
        return on_left(scheduler, &record->left, err);
    case MSG_heard:
        return on_heard(scheduler, &record->heard, err);
    case MSG_kept_client:
        return on_kept_client(scheduler, &record->kept_client, err);
    case MSG_lock:
        return on_lock(scheduler, &record->lock, err);

    case MSG_submit:
        return on_submit(scheduler, &record->submit, err);
    case MSG_kept_task:
        on_kept_task(scheduler, &record->kept_task);
        return true;
    case MSG_progressed:
        on_progressed(scheduler, &record->progressed);
        return true;
    case MSG_succeeded:
        on_succeeded(scheduler, &record->succeeded);
        return true;
    case MSG_described:
        on_described(scheduler, &record->described);
        return true;
    case MSG_failed:
        on_failed(scheduler, &record->failed);
        return true;
    case MSG_kept_alias:
        on_kept_alias(scheduler, &record->kept_alias);
        return true;
    case MSG_kept_released:
        on_kept_released(scheduler, &record->kept_released);
        return true;

    case MSG_job_began:
        return on_job_began(scheduler, &record->job_began, err);
    case MSG_kept_job:
        return on_kept_job(scheduler, &record->kept_job, err);
    case MSG_job_cancelled:
        return finish_run(scheduler, record->job_cancelled.job, err) != NULL;
    case MSG_job_ended:
        return on_job_ended(scheduler, &record->job_ended, err);
    case MSG_job_reran:
        return on_job_reran(scheduler, &record->job_reran, err);
    case MSG_job_forgotten:
        return on_job_forgotten(scheduler, &record->job_forgotten, err);
    case MSG_step_ran:
        return on_step_ran(scheduler, &record->step_ran, err);
    case MSG_logged:
        return on_logged(scheduler, &record->logged, err);
    case MSG_snapshot_ended:
        on_snapshot_ended(scheduler);
        return true;
    default:
        return replay_actors_apply(scheduler, record, err);
    }
}

bool replay_records(struct scheduler *scheduler, struct span records, struct error *err)
{
    assert(scheduler->phase == PHASE_REPLAYING);
    scheduler->journal_log->journal_size += records.size;
    struct decoder decoder = {0};
    bool ok = true;
    while (ok && records.size > 0) {
        struct message record;
        ok = message_decode(&decoder, &records, &record, err) &&
             apply_record(scheduler, &record, err);
        background_finish(scheduler);
    }
    decoder_free(&decoder);
    return ok;
}
