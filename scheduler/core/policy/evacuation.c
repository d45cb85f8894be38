/*
 * A replica is dropped only once the buffer has enough replicas elsewhere, and the worker has no
 * attempts that might read it. Nothing signals that, so the worker's replicas are polled.
 */
#include "scheduler/core/policy/evacuation.h"

#include "scheduler/core/data/replicas.h"
#include "scheduler/core/data/replication.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/replica.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/tasks/instances.h"

#include <assert.h>

#define POLL_INTERVAL (5 * MILLISECOND)

/* The interval while the worker still has attempts, or no other worker can take its buffers. */
#define SLOW_POLL_INTERVAL (250 * MILLISECOND)

void evacuation_add_waiter(struct worker *worker, struct reply_to to)
{
    must(vec_push(&worker->evacuation.waiters, to));
}

void evacuation_note_stopping(struct worker *worker)
{
    worker->evacuation.is_stopping = true;
}

static bool has_attempts(const struct worker *worker)
{
    return worker->attempt_count > 0 || worker->aside_count > 0;
}

/* Returns false if the buffer would be lost with the draining workers, and no other can take it. */
static bool replicate_elsewhere(struct scheduler *scheduler, struct buffer *buffer)
{
    if (buffer_is_inline(buffer))
        return true;
    size_t lasting = replication_count_lasting(buffer);
    if (lasting >= max_u64(buffer_wanted_replicas(buffer), 1))
        return true;
    bool has_added = replication_add_replica(scheduler, buffer);
    return has_added || lasting > 0;
}

/* Returns false if the replica is stranded, since no other worker can take it. */
static bool evacuate_replica(struct scheduler *scheduler, struct replica *replica)
{
    if (!replica->is_present)
        return true;
    if (replica->buffer->state != BUFFER_READY) /* its put has failed, and it is dropped soon */
        return true;
    if (!replicate_elsewhere(scheduler, replica->buffer))
        return false;
    if (!has_attempts(replica->worker) && !replica->buffer->spread)
        replicas_drop(scheduler, replica);
    return true;
}

/* Returns false if every replica that it has looked at is stranded. */
static bool evacuate_slice(struct scheduler *scheduler, struct worker *worker)
{
    size_t count = min_u64(worker->replica_count, scheduler->options.slice);
    size_t stranded = 0;
    for (size_t i = 0; i < count; i++) {
        struct replica *replica = list_first(&worker->replicas, struct replica, worker_entry);
        list_move_back(&worker->replicas, &replica->worker_entry);
        if (!evacuate_replica(scheduler, replica))
            stranded++;
    }
    return stranded == 0 || stranded < min_u64(worker->replica_count, count);
}

void evacuation_run(struct scheduler *scheduler, struct worker *worker)
{
    struct worker_evacuation *evacuation = &worker->evacuation;
    assert(worker->availability.is_draining);
    bool is_stranded = !evacuate_slice(scheduler, worker);
    instances_evacuate(scheduler, worker);
    bool is_busy = has_attempts(worker);
    evacuation->next_at =
        scheduler->now + (is_stranded || is_busy ? SLOW_POLL_INTERVAL : POLL_INTERVAL);
    if (is_busy || worker->reserved_for)
        return;

    if (worker->replica_count == 0 || (is_stranded && evacuation->is_stopping)) {
        SEND(scheduler, &worker->peer, dismiss, );
        evacuation->is_dismissed = true;
        evacuation->next_at = NEVER;
    }
}

void evacuation_back_off(const struct scheduler *scheduler, const struct buffer *buffer)
{
    list_each(replica, &buffer->replicas, struct replica, buffer_entry) {
        struct worker_evacuation *evacuation = &replica->worker->evacuation;
        if (replica->worker->availability.is_draining)
            evacuation->next_at = max_u64(evacuation->next_at, scheduler->now + SLOW_POLL_INTERVAL);
    }
}

void evacuation_on_worker_left(struct scheduler *scheduler, struct worker *worker)
{
    struct worker_evacuation *evacuation = &worker->evacuation;
    bool is_drained = evacuation->is_dismissed && worker->replica_count == 0;
    vec_each(waiter, &evacuation->waiters) {
        if (is_drained)
            reply_done(scheduler, *waiter);
        else
            reply_error(scheduler, *waiter, TREADLE_LOST, "%s has left before it was drained",
                        worker->peer.name);
    }
    vec_free(&evacuation->waiters);
}
