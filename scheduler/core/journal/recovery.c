/*
 * The journal says what was asked for, and how most of it ended. It never says where buffers are.
 * The peers know the rest: clients send again what the journal lacks, and workers say what they
 * have finished since, what they hold, and what they are running. recovery_run() puts that
 * together.
 */
#include "scheduler/core/journal/recovery.h"

#include "common/config/settings.h"
#include "scheduler/core/data/replicas.h"
#include "scheduler/core/data/replication.h"
#include "scheduler/core/data/updates.h"
#include "scheduler/core/graph/failing.h"
#include "scheduler/core/graph/lineage.h"
#include "scheduler/core/graph/names.h"
#include "scheduler/core/handlers/departures.h"
#include "scheduler/core/handlers/membership.h"
#include "scheduler/core/handlers/nesting.h"
#include "scheduler/core/handlers/rejoin.h"
#include "scheduler/core/jobs/jobs.h"
#include "scheduler/core/journal/adoption.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/replica.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/steps/steps.h"
#include "scheduler/core/tasks/completion.h"
#include "scheduler/core/tasks/group_runs.h"
#include "scheduler/core/tasks/instances.h"
#include "scheduler/core/tasks/placement.h"
#include "scheduler/core/tasks/recompute.h"
#include "scheduler/core/tasks/uploads.h"
#include "scheduler/core/turn/background.h"
#include "scheduler/core/turn/router.h"

#include <assert.h>

#define NOT_FOUND_AGAIN "no worker had the data after the scheduler restarted"

static void start_incarnation(struct scheduler *scheduler)
{
    struct scheduler_identity *identity = &scheduler->identity;
    bool is_new_journal = identity->incarnation == 0;
    if (is_new_journal)
        identity->epoch = scheduler->options.epoch;
    else
        identity->last_peer = (identity->last_peer + PEER_ID_MARGIN) % SESSION_ID_LIMIT;
    identity->incarnation = max_u64(identity->incarnation + 1, scheduler->options.epoch);

    scheduler->journal_log->is_on = true;
    RECORD(scheduler, began, .epoch = identity->epoch, .incarnation = identity->incarnation,
           .last_peer = identity->last_peer, .last_job = scheduler->jobs->last_number);
}

void recovery_begin(struct scheduler *scheduler)
{
    assert(scheduler->phase == PHASE_REPLAYING);
    scheduler->phase = PHASE_RECOVERING;
    start_incarnation(scheduler);
    jobs_renew_versions(scheduler);
    rejoin_begin(scheduler);

    /* A client that froze the names was stopping the last scheduler, and will not return. */
    struct client *freezer = names_frozen_by(scheduler);
    if (freezer)
        freezer->peer.away_until = scheduler->now;
}

/* ---- Workers ---- */

static void remove_late_workers(struct scheduler *scheduler)
{
    VEC(struct peer *) late = {0};
    map_each(peer, &scheduler->peers->by_id, struct peer) {
        if (peer->role != PROGRAM_WORKER || !peer->rejoin)
            continue;
        if (peer->rejoin->state != REJOIN_CAUGHT_UP || !worker_has_joined(worker_of_peer(peer)))
            must(vec_push(&late, peer));
    }
    vec_each(peer, &late)
        membership_remove(scheduler, *peer);
    vec_free(&late);
    background_finish(scheduler);
}

/* Calls `restore` for each worker that has rejoined, as opposed to one that is new. */
static void restore_from_workers(struct scheduler *scheduler,
                                 void (*restore)(struct scheduler *, struct worker *))
{
    list_each(worker, &scheduler->workers->joined, struct worker, entry)
        if (worker->peer.rejoin)
            restore(scheduler, worker);
    background_finish(scheduler);
}

/* ---- Buffers and functions ---- */

/*
 * Adopting the attempts that have ended has added replicas of their outputs. The workers may have
 * dropped those since, so only their lists count.
 */
static void forget_replicas(struct scheduler *scheduler)
{
    list_each(worker, &scheduler->workers->joined, struct worker, entry)
        list_each(replica, &worker->replicas, struct replica, worker_entry)
            replicas_remove(scheduler, replica);
}

static bool awaits_upload(const struct buffer *buffer)
{
    return buffer->task->put && buffer->task->state != TASK_ENDED && !buffer->origin;
}

static void restore_held_buffer(struct scheduler *scheduler, struct worker *worker,
                                struct held_buffer held)
{
    struct buffer *buffer = buffer_by_id(scheduler, held.id);
    bool is_upload = buffer && awaits_upload(buffer);
    bool is_wanted = is_upload || (buffer && buffer->state == BUFFER_READY);
    if (!is_wanted || held.pool_bytes != buffer_pool_bytes(buffer)) {
        updates_drop(scheduler, worker, held.id);
        return;
    }
    if (replica_on(buffer, worker))
        return;
    replicas_add_present(buffer, worker);
    if (is_upload)
        completion_succeed(scheduler, buffer->task);
}

static void restore_held_buffers(struct scheduler *scheduler, struct worker *worker)
{
    vec_each(held, &worker->peer.rejoin->held_buffers)
        restore_held_buffer(scheduler, worker, *held);
}

/*
 * A worker is to go on waiting for a put's upload, and for the inputs of its adopted attempts,
 * which have replicas there by now.
 */
static void restore_awaited_buffers(struct scheduler *scheduler, struct worker *worker)
{
    vec_each(id, &worker->peer.rejoin->awaited_buffers) {
        struct buffer *buffer = buffer_by_id(scheduler, *id);
        if (buffer && awaits_upload(buffer))
            replicas_add_incoming(buffer, worker);
        else if (!buffer || !replica_on(buffer, worker))
            updates_drop(scheduler, worker, *id);
    }
}

static void restore_known_functions(struct scheduler *scheduler, struct worker *worker)
{
    vec_each(id, &worker->peer.rejoin->known_functions)
        function_note_known(scheduler, worker, *id);
}

static void recompute_what_no_worker_has(struct scheduler *scheduler)
{
    VEC(uint64_t) lost = {0};
    id_map_each(buffer, &scheduler->tasks->buffers, struct buffer)
        if (buffer->state == BUFFER_READY && !buffer_is_inline(buffer) &&
            list_is_empty(&buffer->replicas))
            must(vec_push(&lost, buffer_id(buffer)));
    recompute_lost(scheduler, (struct numbers){lost.items, lost.count}, NULL, NOT_FOUND_AGAIN);
    vec_free(&lost);
    background_finish(scheduler);
}

/* ---- Carrying on ---- */

static void resume_put(struct scheduler *scheduler, struct task *task)
{
    bool client_has_data = task->outputs->is_held || task->put->has_copy;
    if (client_has_data)
        uploads_place(scheduler, task);
    else
        fail_task(scheduler, task, NULL, TREADLE_LOST, NOT_FOUND_AGAIN);
}

static void resume_waiting_task(struct scheduler *scheduler, struct task *task)
{
    steps_on_resumed(task);
    if (task->instance)
        instances_resume(scheduler, task);
    bool went_to_lost_worker =
        task->runs_once && task->sent_to && !worker_by_id(scheduler, task->sent_to);
    if (went_to_lost_worker)
        fail_task_as_maybe_run(scheduler, task, NULL);
    else if (task->call || placement_check_size(scheduler, task))
        placement_consider(scheduler, task, QUEUE_BACK);
}

/* Every outcome is announced again, since a client may have missed it or have a stale holder. */
static void resume_task(struct scheduler *scheduler, struct task *task)
{
    task_each_output(output, task)
        if (output->state != BUFFER_COLLECTED)
            replication_publish(scheduler, output);
    if (task->state != TASK_WAITING)
        return;
    if (task->put)
        resume_put(scheduler, task);
    else if (task->function) /* a handle waits for its actor */
        resume_waiting_task(scheduler, task);
}

static void resume_tasks(struct scheduler *scheduler)
{
    struct task **tasks = task_list_in_order(scheduler);
    for (struct task **task = tasks; *task; task++)
        resume_task(scheduler, *task);
    free(tasks);
}

/* Handles what a worker has sent since it caught up, which the journal may now acknowledge. */
static void deliver_later_messages(struct scheduler *scheduler, struct peer *peer)
{
    struct bytes messages = peer->rejoin->later_messages;
    peer->rejoin->later_messages = (struct bytes){0};
    rejoin_forget(peer);
    journal_log_batch(scheduler, peer, peer->batch, (struct span){0});

    struct error err;
    if (!router_deliver(scheduler, peer, bytes_span(&messages), &err))
        membership_remove(scheduler, peer);
    bytes_free(&messages);
}

void recovery_run(struct scheduler *scheduler)
{
    assert(scheduler->phase == PHASE_RECOVERING);
    if (scheduler->now < rejoin_deadline(scheduler))
        return;
    remove_late_workers(scheduler);
    rejoin_note_late_clients(scheduler);

    /* Each step needs those before it. */
    adoption_sort_reports(scheduler);
    adoption_adopt_ended(scheduler);
    forget_replicas(scheduler);
    restore_from_workers(scheduler, restore_held_buffers);
    adoption_adopt_running(scheduler);
    restore_from_workers(scheduler, restore_awaited_buffers);
    recompute_what_no_worker_has(scheduler);
    restore_from_workers(scheduler, restore_known_functions);

    lineage_trim(scheduler);
    scheduler->phase = PHASE_RUNNING;
    resume_tasks(scheduler);
    group_runs_resume(scheduler);
    nesting_resume(scheduler);
    departures_resume(scheduler);
    list_each(worker, &scheduler->workers->joined, struct worker, entry)
        if (worker->peer.rejoin)
            deliver_later_messages(scheduler, &worker->peer);
    rejoin_end(scheduler);
}
