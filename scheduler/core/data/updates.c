/* Updates wait in the worker's record until its outbox is sent, or until they fill a message. */
#include "scheduler/core/data/updates.h"

#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/replica.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"

enum {
    NUMBERS_PER_MESSAGE = 4096
};

/* A forecast goes to this many holders. A buffer with more is used too often to be spilled. */
enum {
    FORECAST_HOLDERS = 4
};

/*
 * A worker gets no forecasts until one part in this many of its memory is in use. At worst, that
 * much is spilled too early.
 */
enum {
    FORECAST_THRESHOLD = 16
};

void updates_flush(struct worker *worker)
{
    struct bytes *outbox = &worker->peer.outbox;
    if (worker->forecasts.count > 0)
        must(ENCODE(outbox, forecast, .pairs = {worker->forecasts.items, worker->forecasts.count}));
    if (worker->drops.count > 0)
        must(ENCODE(outbox, drop, .buffers = {worker->drops.items, worker->drops.count}));
    worker->forecasts.count = 0;
    worker->drops.count = 0;
}

static void note_update(struct scheduler *scheduler, struct worker *worker)
{
    peer_outbox(scheduler, &worker->peer); /* marks the outbox as due to be sent */
    if (worker->drops.count + worker->forecasts.count >= NUMBERS_PER_MESSAGE)
        updates_flush(worker);
}

void updates_drop(struct scheduler *scheduler, struct worker *worker, uint64_t buffer_id)
{
    must(vec_push(&worker->drops, buffer_id));
    note_update(scheduler, worker);
}

void updates_forecast(struct scheduler *scheduler, struct worker *worker,
                      const struct buffer *buffer)
{
    if (worker_committed_bytes(worker) < worker->memory_limit / FORECAST_THRESHOLD)
        return;
    const struct edge *next_read = list_first(&buffer->consumers, struct edge, entry);
    must(vec_push(&worker->forecasts, buffer_id(buffer)));
    must(vec_push(&worker->forecasts, next_read ? next_read->consumer->sequence : 0));
    note_update(scheduler, worker);
}

void updates_forecast_to_holders(struct scheduler *scheduler, const struct buffer *buffer)
{
    if (buffer->state != BUFFER_READY || buffer_is_inline(buffer))
        return;
    size_t count = 0;
    list_each(replica, &buffer->replicas, struct replica, buffer_entry) {
        updates_forecast(scheduler, replica->worker, buffer);
        if (++count == FORECAST_HOLDERS)
            break;
    }
}
