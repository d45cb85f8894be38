/*
 * Applies the journal's records, by the same transitions that made them. Nothing is placed
 * meanwhile, so how one release schedules has no bearing on what the next reads.
 *
 * The journal does not follow lost results being made again, so a record may be about something
 * that is no longer there, or has ended already. It is then passed over.
 */
#include "scheduler/core/jobs.h"

static bool makes_no_sense(struct error *err)
{
    return fail(err, TREADLE_INVALID, "a record is about something that is not there");
}

/* ---- Peers ---- */

static void on_began(struct scheduler *scheduler, const struct msg_began *record)
{
    scheduler->inheritance =
        (struct inheritance){record->epoch, record->incarnation, record->last_peer};
    scheduler->history.last_job = record->last_job;
}

static bool on_peer(struct scheduler *scheduler, const struct message *record, struct error *err)
{
    struct peer *peer = map_get(&scheduler->peers, record->left.peer); /* each starts with that */
    struct client *client = client_by_id(scheduler, record->left.peer);
    struct error as_before; /* a client that made a mistake was sent away, which is recorded too */
    if (!peer || (!client && record->type == MSG_kept_client))
        return makes_no_sense(err);
    if (record->type == MSG_left) {
        peer_remove(scheduler, peer);
    } else if (record->type == MSG_heard) {
        peer->batch = record->heard.batch;
        if (client)
            (void)peer_hear(scheduler, peer, record->heard.messages, &as_before);
    } else {
        client->last_id = record->kept_client.last_id;
        client->last_job = record->kept_client.last_job;
    }
    return true;
}

static bool on_lock(struct scheduler *scheduler, const struct msg_lock *record, struct error *err)
{
    struct client *client = client_by_id(scheduler, owner_of_id(record->request));
    if (!client || map_get(&client->claims, record->request))
        return makes_no_sense(err);
    claim_add(scheduler, client, record);
    return true;
}

/* ---- Tasks ---- */

static bool on_submit(struct scheduler *scheduler, const struct msg_submit *submit,
                      struct error *err)
{
    struct client *client = client_by_id(scheduler, owner_of_id(submit->task));
    struct function *function = map_get(&scheduler->functions, submit->function);
    if (!submit_check_limits(submit, err))
        return false;
    for (size_t i = 0; i < submit->inputs.count; i++)
        if (!id_map_get(&scheduler->buffers, submit->inputs.items[i]))
            return makes_no_sense(err);
    if (!submit->function) {
        task_create(scheduler, client, submit->task, submit->output_count)->args =
            must_copy(submit->args);
        return true;
    }
    if (!client || !function)
        return makes_no_sense(err);
    struct kind *kind = kind_for(scheduler, client, function, submit, err);
    if (!kind)
        return false;
    struct task *task = task_add(scheduler, client, kind, submit);
    struct step *step = step_by_id(client, task->id);
    if (step && !step_has_ended(step)) {
        step->task = task;
        task->tries = step->tries;
    }
    return true;
}

static void on_succeeded(struct scheduler *scheduler, struct task *task, bool is_spent)
{
    task->references++;
    task_succeed(scheduler, task);
    if (is_spent)
        lineage_forget(scheduler, task);
    task_unreference(scheduler, task);
}

static void on_buffer(struct scheduler *scheduler, const struct message *record)
{
    /* Each of these starts with the buffer's id. */
    struct buffer *buffer = id_map_get(&scheduler->buffers, record->described.buffer);
    if (!buffer)
        return;
    struct task *task = buffer->task;
    if (record->type == MSG_failed) {
        failure_replay(scheduler, buffer, &record->failed);
    } else if (record->type == MSG_kept_alias) {
        alias_restore(scheduler, buffer, &record->kept_alias);
    } else if (task->state == TASK_ENDED) {
        return;
    } else if (record->type == MSG_described) {
        const struct msg_described *output = &record->described;
        buffer_describe(buffer, output->size, output->layout, output->value);
    } else if (record->type == MSG_succeeded) {
        on_succeeded(scheduler, task, record->succeeded.is_spent);
    } else if (record->type == MSG_progressed) {
        task->tries = record->progressed.tries;
        task->retries = record->progressed.retries;
        task->sent_to = record->progressed.sent_to;
    } else {
        task->replicas = record->kept_task.replicas;
        task->is_revived = record->kept_task.is_revived;
        task->lacks_copy = record->kept_task.lacks_copy;
        if (record->kept_task.has_copy && task->client)
            put_note_copy(task);
    }
}

static void on_released(struct scheduler *scheduler, struct numbers ids)
{
    for (size_t i = 0; i < ids.count; i++) {
        struct buffer *buffer = id_map_get(&scheduler->buffers, ids.items[i]);
        if (buffer) {
            buffer->is_held = false;
            buffer_collect_if_unwanted(scheduler, buffer);
        }
    }
}

/* ---- Jobs ---- */

static struct job *enter(struct scheduler *scheduler, uint64_t submitter, uint64_t number,
                         struct error *err)
{
    struct client *client = client_by_id(scheduler, submitter);
    if (client && !map_get(&scheduler->history.jobs, number))
        return job_enter(scheduler, client, number, err);
    makes_no_sense(err);
    return NULL;
}

static bool on_job_began(struct scheduler *scheduler, const struct msg_job_began *record,
                         struct error *err)
{
    struct job *job = enter(scheduler, record->client, record->job, err);
    if (job) {
        job->submitted_at = job->run_at = record->date;
        job_begin_run(scheduler, job);
    }
    return job != NULL;
}

static bool on_kept_job(struct scheduler *scheduler, const struct msg_kept_job *record,
                        struct error *err)
{
    struct job *job = enter(scheduler, job_client_id(record->job), record->job, err);
    if (job) {
        job->run = record->run;
        job->submitted_at = record->submitted_at;
        job->run_at = record->run_at;
        job->ended_at = record->ended_at;
        job->is_cancelled = record->is_cancelled;
    }
    return job != NULL;
}

static void on_snapshot_ended(struct scheduler *scheduler)
{
    list_each(job, &scheduler->history.all, struct job, entry) {
        uint64_t ended_at = job->ended_at;
        stages_resume(scheduler, job);
        if (job_has_ended(job))
            job_end(scheduler, job);
        job->ended_at = ended_at;
    }
}

static bool on_job(struct scheduler *scheduler, const struct message *record, struct error *err)
{
    struct job *job = map_get(&scheduler->history.jobs, record->job_ended.job); /* each starts so */
    bool is_about_step = record->type == MSG_step_ran || record->type == MSG_logged;
    if (!job || (is_about_step && record->logged.step >= job->step_count))
        return makes_no_sense(err);
    if (record->type == MSG_step_ran) {
        step_restore(&job->steps[record->step_ran.step], &record->step_ran);
    } else if (record->type == MSG_logged) {
        step_add_to_log(scheduler, &job->steps[record->logged.step], record->logged.text,
                        record->logged.skipped);
    } else {
        stages_cancel(scheduler, job); /* after any of the others, nothing of it was left to run */
        settle(scheduler);
    }

    if (record->type == MSG_job_ended) {
        job->ended_at = record->job_ended.date;
    } else if (record->type == MSG_job_reran) {
        job_begin_run(scheduler, job);
        job->run_at = record->job_reran.date;
    } else if (record->type == MSG_job_forgotten) {
        job_forget(scheduler, job);
    }
    return true;
}

/* ---- Records ---- */

static bool apply(struct scheduler *scheduler, const struct message *record, struct error *err)
{
    const struct msg_arrived *arrived = &record->arrived;
    switch (record->type) {
    case MSG_began:
        on_began(scheduler, &record->began);
        return true;
    case MSG_arrived:
        return peer_arrive(scheduler,
                           &(struct scheduler_event){.peer = arrived->peer,
                                                     .role = arrived->role,
                                                     .name = arrived->name,
                                                     .is_returning = arrived->is_returning},
                           err);
    case MSG_left:
    case MSG_heard:
    case MSG_kept_client:
        return on_peer(scheduler, record, err);
    case MSG_lock:
        return on_lock(scheduler, &record->lock, err);
    case MSG_submit:
        return on_submit(scheduler, &record->submit, err);
    case MSG_described:
    case MSG_succeeded:
    case MSG_failed:
    case MSG_progressed:
    case MSG_kept_task:
    case MSG_kept_alias:
        on_buffer(scheduler, record);
        return true;
    case MSG_kept_released:
        on_released(scheduler, record->kept_released.buffers);
        return true;
    case MSG_job_began:
        return on_job_began(scheduler, &record->job_began, err);
    case MSG_kept_job:
        return on_kept_job(scheduler, &record->kept_job, err);
    case MSG_job_reran:
    case MSG_job_ended:
    case MSG_job_cancelled:
    case MSG_job_forgotten:
    case MSG_step_ran:
    case MSG_logged:
        return on_job(scheduler, record, err);
    case MSG_snapshot_ended:
        on_snapshot_ended(scheduler);
        return true;
    default:
        return fail(err, TREADLE_UNSUPPORTED,
                    "a record is of a kind that this release does not know");
    }
}

bool replay(struct scheduler *scheduler, struct span records, struct error *err)
{
    struct decoder decoder = {0};
    struct message record;
    bool ok = true;
    scheduler->recorder.journal_size += records.size;
    while (ok && records.size > 0) {
        ok = message_decode(&decoder, &records, &record, err) && apply(scheduler, &record, err);
        settle(scheduler);
    }
    decoder_free(&decoder);
    return ok;
}
