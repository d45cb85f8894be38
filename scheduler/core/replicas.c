#include "scheduler/core/state.h"

enum {
    DROPS_PER_MESSAGE = 4096
};

static uint64_t *tally_of(const struct replica *replica)
{
    return replica->is_present ? &replica->worker->stored_bytes : &replica->worker->incoming_bytes;
}

void replica_add(struct buffer *buffer, struct worker *worker, bool is_present)
{
    struct replica *replica = NEW(struct replica);
    *replica = (struct replica){.buffer = buffer, .worker = worker, .is_present = is_present};
    list_push_back(&buffer->replicas, &replica->buffer_entry);
    list_push_back(&worker->replicas, &replica->worker_entry);
    worker->replica_count++;
    *tally_of(replica) += buffer->size;
}

static void replica_remove(struct replica *replica)
{
    *tally_of(replica) -= replica->buffer->size;
    replica->worker->replica_count--;
    list_remove(&replica->buffer_entry);
    list_remove(&replica->worker_entry);
    free(replica);
}

static struct replica *replica_on(const struct buffer *buffer, const struct worker *worker)
{
    list_each(replica, &buffer->replicas, struct replica, buffer_entry)
        if (replica->worker == worker)
            return replica;
    return NULL;
}

/* Holders take turns, which spreads the load, and gives a failed fetch another to try. */
static const struct worker *next_holder(struct buffer *buffer)
{
    struct replica *chosen = NULL;
    list_each(replica, &buffer->replicas, struct replica, buffer_entry)
        if (replica->is_present && (!chosen || is_away(chosen->worker)))
            chosen = replica;
    if (!chosen)
        return NULL;
    list_move_back(&buffer->replicas, &chosen->buffer_entry);
    return chosen->worker;
}

void buffer_announce(struct scheduler *scheduler, struct buffer *buffer, struct peer *peer)
{
    const struct worker *holder = buffer_is_inline(buffer) ? NULL : next_holder(buffer);
    SEND(scheduler, peer, ready, buffer_id(buffer), buffer->size, buffer->layout, buffer->value,
         holder ? holder->peer.id : 0, holder ? holder->address : NULL);
}

void buffer_locate(struct scheduler *scheduler, uint64_t id, struct peer *peer)
{
    struct buffer *buffer = map_get(&scheduler->buffers, id);
    if (buffer && buffer->state == BUFFER_READY &&
        (peer->role == PROGRAM_CLIENT || replica_on(buffer, worker_by_id(scheduler, peer->id))))
        buffer_announce(scheduler, buffer, peer);
}

void replica_provide(struct scheduler *scheduler, struct buffer *buffer, struct worker *worker)
{
    if (replica_on(buffer, worker))
        return;
    worker_send_drops(worker); /* an earlier copy's must not overtake this */
    replica_add(buffer, worker, buffer_is_inline(buffer));
    buffer_announce(scheduler, buffer, &worker->peer);
}

/* ---- Fetches ---- */

static struct task *consumer_on(const struct buffer *buffer, const struct worker *worker)
{
    list_each(edge, &buffer->consumers, struct edge, entry)
        if (edge->consumer->attempt && edge->consumer->attempt->worker == worker)
            return edge->consumer;
    return NULL;
}

static void on_fetch_failed(struct scheduler *scheduler, struct replica *replica,
                            const struct msg_fetched *fetched)
{
    struct worker *worker = replica->worker;
    struct buffer *buffer = replica->buffer;
    treadle_status status = failure_status(fetched->status);
    replica_remove(replica);
    worker_drop_later(scheduler, worker, fetched->buffer);
    if (buffer->state == BUFFER_PENDING) {
        task_fail(scheduler, buffer->task, worker, status, "%s", fetched->message);
        return;
    }

    /* Failing its last consumer may collect the buffer, so it is looked up afresh each time. */
    for (struct task *task; buffer && (task = consumer_on(buffer, worker));
         buffer = map_get(&scheduler->buffers, fetched->buffer))
        task_fail(scheduler, task, worker, status, "cannot fetch its input #%lu: %s",
                  local_part_of_id(fetched->buffer), fetched->message);
}

void replica_fetched(struct scheduler *scheduler, struct worker *worker,
                     const struct msg_fetched *fetched)
{
    struct buffer *buffer = map_get(&scheduler->buffers, fetched->buffer);
    struct replica *replica = buffer ? replica_on(buffer, worker) : NULL;
    if (!replica) {
        worker_drop_later(scheduler, worker, fetched->buffer);
    } else if (replica->is_present) {
        return;
    } else if (fetched->status != TREADLE_OK) {
        on_fetch_failed(scheduler, replica, fetched);
    } else {
        replica_remove(replica);
        replica_add(buffer, worker, true);
        if (buffer->state == BUFFER_PENDING)
            task_succeed(scheduler, buffer->task);
    }
}

/* ---- Dropping and losing ---- */

void worker_drop_later(struct scheduler *scheduler, struct worker *worker, uint64_t buffer)
{
    outbox_of(scheduler, &worker->peer);
    must(vec_push(&worker->drops, buffer));
    if (worker->drops.count == DROPS_PER_MESSAGE)
        worker_send_drops(worker);
}

void worker_send_drops(struct worker *worker)
{
    if (worker->drops.count > 0)
        must(ENCODE(&worker->peer.outbox, drop, {worker->drops.items, worker->drops.count}));
    worker->drops.count = 0;
}

void replicas_drop(struct scheduler *scheduler, struct buffer *buffer)
{
    list_each(replica, &buffer->replicas, struct replica, buffer_entry) {
        worker_drop_later(scheduler, replica->worker, buffer_id(buffer));
        replica_remove(replica);
    }
}

void replicas_lose(struct scheduler *scheduler, struct worker *worker)
{
    for (struct replica *replica;
         (replica = list_pop(&worker->replicas, struct replica, worker_entry));) {
        struct buffer *buffer = replica->buffer;
        replica_remove(replica);
        if (buffer->state == BUFFER_PENDING)
            task_fail(scheduler, buffer->task, worker, TREADLE_LOST, "the worker left meanwhile");
        else if (!buffer_is_inline(buffer) && !next_holder(buffer))
            buffer_lose(scheduler, buffer, worker);
    }
}
