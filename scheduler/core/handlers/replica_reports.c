/*
 * A report names its buffer by id, and that buffer may have been collected or dropped from the
 * worker while the report was on its way.
 */
#include "scheduler/core/handlers/replica_reports.h"

#include "proto/messages/ids.h"
#include "scheduler/core/data/announce.h"
#include "scheduler/core/data/replicas.h"
#include "scheduler/core/data/replication.h"
#include "scheduler/core/data/spread.h"
#include "scheduler/core/data/updates.h"
#include "scheduler/core/graph/failing.h"
#include "scheduler/core/model/alias.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/replica.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/worker_stats.h"
#include "scheduler/core/policy/evacuation.h"
#include "scheduler/core/tasks/attempts.h"
#include "scheduler/core/tasks/blame.h"
#include "scheduler/core/tasks/completion.h"
#include "scheduler/core/tasks/recompute.h"
#include "scheduler/core/tasks/uploads.h"

static struct replica *find_replica(const struct scheduler *scheduler, const struct worker *worker,
                                    uint64_t id)
{
    const struct buffer *buffer = buffer_by_id(scheduler, id);
    return buffer ? replica_on(buffer, worker) : NULL;
}

static bool reads_buffer(const struct attempt *attempt, const struct buffer *buffer)
{
    const struct task *task = attempt->task;
    for (uint32_t i = 0; task && i < task->input_count; i++)
        if (task->inputs[i].buffer == buffer)
            return true;
    return false;
}

/* ---- Fetches ---- */

static void on_fetch_succeeded(struct scheduler *scheduler, struct replica *replica,
                               const struct msg_fetched *fetched)
{
    struct buffer *buffer = replica->buffer;
    estimates_learn_from_fetch(scheduler, replica, fetched->duration);
    worker_stats_on_fetched(scheduler, replica, fetched);
    replicas_mark_present(scheduler, replica);
    updates_forecast_to_holders(scheduler, buffer);
    spread_advance(scheduler, buffer);
    replication_announce_if_done(scheduler, buffer);

    bool is_upload = buffer->task->state != TASK_ENDED;
    if (is_upload)
        completion_succeed(scheduler, buffer->task);
}

/* The worker's attempts that need the buffer are retried elsewhere, or fail. */
static void stop_readers(struct scheduler *scheduler, struct worker *worker,
                         const struct buffer *buffer, const struct error *cause)
{
    list_each(attempt, &worker->attempts, struct attempt, entry)
        if (reads_buffer(attempt, buffer))
            blame_running(scheduler, attempt, cause);
    list_each(attempt, &worker->aside, struct attempt, entry)
        if (attempt_is_call(attempt) && reads_buffer(attempt, buffer))
            blame_running(scheduler, attempt, cause);
}

static void on_fetch_failed(struct scheduler *scheduler, struct replica *replica,
                            const struct msg_fetched *fetched)
{
    struct worker *worker = replica->worker;
    struct buffer *buffer = replica->buffer;
    treadle_status status = message_failure_status(fetched->status);
    replicas_drop(scheduler, replica);
    spread_advance(scheduler, buffer);
    replication_announce_if_done(scheduler, buffer);
    evacuation_back_off(scheduler, buffer);

    bool is_upload = buffer->state == BUFFER_PENDING;
    if (is_upload)
        fail_task(scheduler, buffer->task, worker, status, "%s", fetched->message);

    struct error cause;
    error_set(&cause, status, "cannot fetch its input #%lu: %s", local_part_of_id(fetched->buffer),
              fetched->message);
    stop_readers(scheduler, worker, buffer, &cause);
}

static bool is_being_made_on(const struct scheduler *scheduler, const struct worker *worker,
                             uint64_t id)
{
    const struct buffer *buffer = buffer_by_id(scheduler, id);
    return buffer && buffer->task->attempt && buffer->task->attempt->worker == worker;
}

void replica_reports_on_fetched(struct scheduler *scheduler, struct worker *worker,
                                const struct msg_fetched *fetched)
{
    struct replica *replica = find_replica(scheduler, worker, fetched->buffer);
    if (!replica) {
        /* What was fetched has then been dropped already, and a drop now could hit the new one. */
        if (!is_being_made_on(scheduler, worker, fetched->buffer))
            updates_drop(scheduler, worker, fetched->buffer);
        return;
    }
    bool is_about_earlier_fetch = replica->is_present || replica->awaits_echo;
    if (is_about_earlier_fetch)
        return;
    if (fetched->status == TREADLE_OK)
        on_fetch_succeeded(scheduler, replica, fetched);
    else
        on_fetch_failed(scheduler, replica, fetched);
}

static bool can_be_fetched(const struct scheduler *scheduler, const struct buffer *buffer)
{
    return scheduler->phase == PHASE_RUNNING && buffer->state == BUFFER_READY &&
           !buffer_is_inline(buffer);
}

void replica_reports_on_client_locate(struct scheduler *scheduler, struct client *client,
                                      const struct msg_locate *locate)
{
    struct buffer *buffer = alias_resolve(scheduler, client, locate->buffer);
    if (!buffer || !can_be_fetched(scheduler, buffer))
        return;
    list_move_back(&buffer->replicas, buffer->replicas.next); /* another holder may do better */
    announce_ready(scheduler, buffer, &client->peer, locate->buffer);
}

/* ---- Losses ---- */

/*
 * Removes a replica, and makes up for it if others remain. Returns true if the buffer's data has
 * gone with it.
 */
static bool lose_replica(struct scheduler *scheduler, struct replica *replica)
{
    const struct worker *worker = replica->worker;
    struct buffer *buffer = replica->buffer;
    bool was_present = replica->is_present;
    replicas_remove(scheduler, replica);
    if (buffer->state == BUFFER_PENDING) {
        uploads_on_worker_lost(scheduler, buffer->task, worker);
        return false;
    }
    if (buffer_is_inline(buffer))
        return false;
    if (list_is_empty(&buffer->replicas))
        return was_present;
    spread_advance(scheduler, buffer);
    replication_top_up(scheduler, buffer);
    return false;
}

void replica_reports_on_replica_lost(struct scheduler *scheduler, struct worker *worker,
                                     const struct msg_replica_lost *lost)
{
    struct replica *replica = find_replica(scheduler, worker, lost->buffer);
    if (!replica || !replica->is_present)
        return;
    struct buffer *buffer = replica->buffer;
    bool was_last = lose_replica(scheduler, replica);
    list_each(attempt, &worker->attempts, struct attempt, entry)
        if (!was_last && buffer->state == BUFFER_READY && reads_buffer(attempt, buffer))
            replicas_provide(scheduler, buffer, worker);
    list_each(attempt, &worker->aside, struct attempt, entry)
        if (attempt_is_call(attempt) && reads_buffer(attempt, buffer))
            attempts_recall_calls(scheduler, attempt);

    /* A `ready` may have crossed the report, and then the worker is fetching the buffer again. */
    if (!find_replica(scheduler, worker, lost->buffer))
        updates_drop(scheduler, worker, lost->buffer);
    if (was_last)
        recompute_lost(scheduler, (struct numbers){&lost->buffer, 1}, worker, lost->message);
}

/*
 * If a replica is dropped and then wanted again, the report of its first fetch may be taken for
 * that of the second. A worker that asks for a holder after that shows that it lacks the bytes.
 */
void replica_reports_on_worker_locate(struct scheduler *scheduler, struct worker *worker,
                                      const struct msg_locate *locate)
{
    struct replica *replica = find_replica(scheduler, worker, locate->buffer);
    if (!replica || !can_be_fetched(scheduler, replica->buffer))
        return;
    if (!replica->is_present) {
        spread_retry(scheduler, replica);
        return;
    }
    struct msg_replica_lost lost = {.buffer = locate->buffer, .message = "its copy never arrived"};
    replica_reports_on_replica_lost(scheduler, worker, &lost);
}

void replica_reports_on_worker_left(struct scheduler *scheduler, struct worker *worker)
{
    VEC(uint64_t) lost = {0};
    while (!list_is_empty(&worker->replicas)) {
        struct replica *replica = list_pop(&worker->replicas, struct replica, worker_entry);
        uint64_t id = buffer_id(replica->buffer);
        if (lose_replica(scheduler, replica))
            must(vec_push(&lost, id));
    }
    recompute_lost(scheduler, (struct numbers){lost.items, lost.count}, worker,
                   "the worker left with the only copy of the data");
    vec_free(&lost);
}
