#include "scheduler/core/internal.h"
#include "scheduler/monitor/monitor.h"

enum {
    NUMBERS_PER_MESSAGE = 4096
};

/* A forecast goes to this many holders. One with more is in demand, and is kept by being used. */
enum {
    FORECAST_HOLDERS = 4
};

/* A worker gets none until this part of its pool is used, so at worst that much spills early. */
enum {
    FORECAST_FROM = 16
};

/* ---- Records ---- */

static void become_present(struct replica *replica)
{
    replica->is_present = true;
    replica->worker->stored_bytes += pool_bytes_of(replica->buffer);
    list_push_front(&replica->buffer->replicas, &replica->buffer_entry);
}

void replica_add(struct buffer *buffer, struct worker *worker, bool is_present)
{
    struct replica *replica = NEW(struct replica);
    *replica = (struct replica){.buffer = buffer, .worker = worker};
    if (buffer->state == BUFFER_PENDING)
        buffer->origin = replica;
    else
        must(map_put(&worker->copies, buffer_id(buffer), replica));
    list_push_back(&worker->replicas, &replica->worker_entry);
    worker->replica_count++;
    if (is_present) {
        become_present(replica);
    } else {
        worker->incoming_bytes += buffer->size;
        spread_join(replica);
    }
}

void replica_remove(struct scheduler *scheduler, struct replica *replica)
{
    struct worker *worker = replica->worker;
    struct buffer *buffer = replica->buffer;
    if (replica->is_present) {
        worker->stored_bytes -= pool_bytes_of(buffer);
        list_remove(&replica->buffer_entry);
    } else {
        worker->incoming_bytes -= buffer->size;
        spread_leave(scheduler, replica, false);
    }
    if (buffer->origin == replica)
        buffer->origin = NULL;
    else
        map_remove(&worker->copies, buffer_id(buffer));
    if (!buffer_is_inline(buffer) &&
        (worker->has_refused || worker->attempt_count == 0 || !replica->is_present))
        worker_wake(scheduler, worker);
    worker->replica_count--;
    list_remove(&replica->worker_entry);
    free(replica);
}

struct replica *replica_on(const struct buffer *buffer, const struct worker *worker)
{
    if (buffer->origin && buffer->origin->worker == worker)
        return buffer->origin;
    return map_get(&worker->copies, buffer_id(buffer));
}

/* ---- Spare copies ---- */

bool replica_add_spare(struct scheduler *scheduler, struct buffer *buffer)
{
    struct worker *keeper = placement_keeper(scheduler, buffer);
    if (keeper && buffer->size <= keeper->memory_limit)
        replica_provide(scheduler, buffer, keeper);
    return keeper && buffer->size <= keeper->memory_limit;
}

static size_t length_of(const struct list *replicas)
{
    size_t length = 0;
    list_each(replica, replicas, struct replica, buffer_entry)
        length += !replica->worker->availability.is_draining;
    return length;
}

size_t replicas_lasting(const struct buffer *buffer)
{
    const struct spread *spread = buffer->spread;
    return length_of(&buffer->replicas) +
           (spread ? length_of(&spread->fetching) + length_of(&spread->waiting) : 0);
}

static void announce_if_replicated(struct scheduler *scheduler, const struct buffer *buffer)
{
    if (buffer->task->replicas > 1 && buffer->state == BUFFER_READY && !buffer->spread)
        buffer_tell_holders(scheduler, buffer);
}

void replicas_top_up(struct scheduler *scheduler, struct buffer *buffer)
{
    struct task *put = buffer->task;
    while (scheduler->phase == PHASE_RUNNING && put->replicas > 1 &&
           replicas_lasting(buffer) < put->replicas) {
        if (!replica_add_spare(scheduler, buffer)) {
            list_move_back(&scheduler->short_puts, &put->queue_entry);
            break;
        }
    }
    announce_if_replicated(scheduler, buffer);
}

void replicas_top_up_all(struct scheduler *scheduler)
{
    struct list puts;
    list_init(&puts);
    list_append_all(&puts, &scheduler->short_puts);
    for (struct task *put; (put = list_pop(&puts, struct task, queue_entry));)
        if (!list_is_empty(&put->outputs->replicas))
            replicas_top_up(scheduler, put->outputs);
}

/* ---- Telling peers ---- */

void buffer_announce(struct scheduler *scheduler, const struct buffer *buffer, struct peer *peer,
                     uint64_t id)
{
    const struct replica *source = buffer_is_inline(buffer) ? NULL : best_source(buffer);
    SEND(scheduler, peer, ready, .buffer = id, .size = buffer->size, .layout = buffer->layout,
         .value = buffer->value, .holder = source ? source->worker->peer.id : 0,
         .address = source ? source->worker->address : NULL,
         .stored_as = id == buffer_id(buffer) ? 0 : buffer_id(buffer));
}

static void tell(struct scheduler *scheduler, const struct buffer *buffer, struct client *client,
                 uint64_t id)
{
    if (buffer->state == BUFFER_FAILED)
        failure_send(scheduler, client, id, buffer->failure);
    else
        buffer_announce(scheduler, buffer, &client->peer, id);
}

void buffer_tell_holders(struct scheduler *scheduler, const struct buffer *buffer)
{
    if (buffer->state == BUFFER_PENDING)
        return;
    buffer->task->is_being_put = false;
    if (scheduler->phase != PHASE_RUNNING)
        return;
    if (buffer->is_held || buffer->task->has_copy)
        tell(scheduler, buffer, buffer->task->client, buffer_id(buffer));
    list_each(alias, &buffer->aliases, struct alias, entry)
        if (alias->client)
            tell(scheduler, buffer, alias->client, alias->id);
}

void buffer_locate(struct scheduler *scheduler, uint64_t id, struct peer *peer)
{
    const struct worker *worker = worker_by_id(scheduler, peer->id);
    struct buffer *buffer =
        peer->role == PROGRAM_CLIENT
            ? held_buffer(scheduler, CONTAINER_OF(peer, struct client, peer), id)
            : id_map_get(&scheduler->buffers, id);
    if (!buffer || buffer->state != BUFFER_READY || buffer_is_inline(buffer) ||
        scheduler->phase != PHASE_RUNNING)
        return;
    struct replica *replica = worker ? replica_on(buffer, worker) : NULL;
    if (peer->role == PROGRAM_CLIENT) {
        list_move_back(&buffer->replicas, buffer->replicas.next); /* another may do better */
        buffer_announce(scheduler, buffer, peer, id);
    } else if (replica && !replica->is_present) {
        spread_leave(scheduler, replica, true);
        spread_join(replica);
        spread_advance(scheduler, buffer);
    }
}

void replica_provide(struct scheduler *scheduler, struct buffer *buffer, struct worker *worker)
{
    if (replica_on(buffer, worker))
        return;
    worker_send_news(worker); /* the drop of an earlier copy must not overtake this */
    replica_add(buffer, worker, buffer_is_inline(buffer));
    if (buffer_is_inline(buffer))
        buffer_announce(scheduler, buffer, &worker->peer, buffer_id(buffer));
    else
        spread_advance(scheduler, buffer);
}

void worker_send_news(struct worker *worker)
{
    struct bytes *outbox = &worker->peer.outbox;
    if (worker->forecasts.count > 0)
        must(ENCODE(outbox, forecast, .pairs = {worker->forecasts.items, worker->forecasts.count}));
    if (worker->drops.count > 0)
        must(ENCODE(outbox, drop, .buffers = {worker->drops.items, worker->drops.count}));
    worker->forecasts.count = worker->drops.count = 0;
}

static void note_news(struct scheduler *scheduler, struct worker *worker)
{
    outbox_of(scheduler, &worker->peer);
    if (worker->drops.count + worker->forecasts.count >= NUMBERS_PER_MESSAGE)
        worker_send_news(worker);
}

void worker_drop_later(struct scheduler *scheduler, struct worker *worker, uint64_t buffer)
{
    must(vec_push(&worker->drops, buffer));
    note_news(scheduler, worker);
}

void worker_forecast(struct scheduler *scheduler, struct worker *worker,
                     const struct buffer *buffer)
{
    if (committed_bytes(worker) < worker->memory_limit / FORECAST_FROM)
        return;
    const struct edge *next = list_first(&buffer->consumers, struct edge, entry);
    must(vec_push(&worker->forecasts, buffer_id(buffer)));
    must(vec_push(&worker->forecasts, next ? next->consumer->place : 0));
    note_news(scheduler, worker);
}

void buffer_forecast(struct scheduler *scheduler, const struct buffer *buffer)
{
    if (buffer->state != BUFFER_READY || buffer_is_inline(buffer))
        return;
    size_t told = 0;
    list_each(replica, &buffer->replicas, struct replica, buffer_entry) {
        worker_forecast(scheduler, replica->worker, buffer);
        if (++told == FORECAST_HOLDERS)
            break;
    }
}

/* ---- What workers say ---- */

static bool reads(const struct task *task, const struct buffer *buffer)
{
    for (uint32_t i = 0; task && i < task->input_count; i++)
        if (task->inputs[i].buffer == buffer)
            return true;
    return false;
}

static void on_fetch_failed(struct scheduler *scheduler, struct replica *replica,
                            const struct msg_fetched *fetched)
{
    struct worker *worker = replica->worker;
    struct buffer *buffer = replica->buffer;
    treadle_status status = failure_status(fetched->status);
    replica_remove(scheduler, replica);
    worker_drop_later(scheduler, worker, fetched->buffer);
    spread_advance(scheduler, buffer);
    announce_if_replicated(scheduler, buffer);
    evacuation_back_off(scheduler, buffer);
    if (buffer->state == BUFFER_PENDING)
        task_fail(scheduler, buffer->task, worker, status, "%s", fetched->message);

    struct error why;
    error_set(&why, status, "cannot fetch its input #%lu: %s", local_part_of_id(fetched->buffer),
              fetched->message);
    list_each(attempt, &worker->attempts, struct attempt, entry) {
        if (!reads(attempt->task, buffer))
            continue;
        if (attempt_spend_retry(scheduler, attempt, why.message))
            attempt_retract(scheduler, attempt);
        else
            task_fail(scheduler, attempt->task, worker, status, "%s", why.message);
    }
}

static void on_fetched(struct scheduler *scheduler, struct replica *replica,
                       const struct msg_fetched *fetched)
{
    struct buffer *buffer = replica->buffer;
    learn_from_fetch(scheduler, replica, fetched->duration);
    monitor_on_fetched(scheduler, replica, fetched);
    spread_leave(scheduler, replica, false);
    replica->worker->incoming_bytes -= buffer->size;
    become_present(replica);
    worker_wake(scheduler, replica->worker);
    buffer_forecast(scheduler, buffer);
    spread_advance(scheduler, buffer);
    announce_if_replicated(scheduler, buffer);
    if (buffer->task->state != TASK_ENDED)
        task_succeed(scheduler, buffer->task);
}

void replica_fetched(struct scheduler *scheduler, struct worker *worker,
                     const struct msg_fetched *fetched)
{
    struct buffer *buffer = id_map_get(&scheduler->buffers, fetched->buffer);
    struct replica *replica = buffer ? replica_on(buffer, worker) : NULL;
    if (!replica)
        worker_drop_later(scheduler, worker, fetched->buffer);
    else if (replica->is_present || replica->awaits_echo)
        return;
    else if (fetched->status == TREADLE_OK)
        on_fetched(scheduler, replica, fetched);
    else
        on_fetch_failed(scheduler, replica, fetched);
}

/* ---- Dropping and losing ---- */

void replica_drop(struct scheduler *scheduler, struct replica *replica)
{
    worker_drop_later(scheduler, replica->worker, buffer_id(replica->buffer));
    replica_remove(scheduler, replica);
}

static void drop_all(struct scheduler *scheduler, struct list *replicas)
{
    list_each(replica, replicas, struct replica, buffer_entry)
        replica_drop(scheduler, replica);
}

void replicas_drop(struct scheduler *scheduler, struct buffer *buffer)
{
    if (buffer->spread)
        drop_all(scheduler, &buffer->spread->waiting);
    if (buffer->spread)
        drop_all(scheduler, &buffer->spread->fetching);
    drop_all(scheduler, &buffer->replicas);
}

/* True if it was the last copy. */
static bool lose(struct scheduler *scheduler, struct replica *replica)
{
    const struct worker *worker = replica->worker;
    struct buffer *buffer = replica->buffer;
    bool was_present = replica->is_present;
    replica_remove(scheduler, replica);
    if (buffer->state == BUFFER_PENDING) {
        put_on_worker_lost(scheduler, buffer->task, worker);
    } else if (!buffer_is_inline(buffer) && !list_is_empty(&buffer->replicas)) {
        spread_advance(scheduler, buffer);
        replicas_top_up(scheduler, buffer);
    }
    return was_present && !buffer_is_inline(buffer) && list_is_empty(&buffer->replicas);
}

void replica_spoiled(struct scheduler *scheduler, struct worker *worker,
                     const struct msg_replica_lost *spoiled)
{
    struct buffer *buffer = id_map_get(&scheduler->buffers, spoiled->buffer);
    struct replica *replica = buffer ? replica_on(buffer, worker) : NULL;
    if (!replica || !replica->is_present)
        return;
    if (lose(scheduler, replica))
        lineage_recover(scheduler, (struct numbers){&spoiled->buffer, 1}, worker, spoiled->message);
    list_each(attempt, &worker->attempts, struct attempt, entry)
        if (buffer->state == BUFFER_READY && reads(attempt->task, buffer))
            replica_provide(scheduler, buffer, worker);
}

void replicas_lose(struct scheduler *scheduler, struct worker *worker)
{
    VEC(uint64_t) lost = {0};
    for (struct replica *replica;
         (replica = list_pop(&worker->replicas, struct replica, worker_entry));) {
        uint64_t id = buffer_id(replica->buffer);
        if (lose(scheduler, replica))
            must(vec_push(&lost, id));
    }
    lineage_recover(scheduler, (struct numbers){lost.items, lost.count}, worker,
                    "the worker left with the only copy of the data");
    vec_free(&lost);
}
