/*
 * A buffer that many workers need spreads as a tree: each holder serves only a few workers at once,
 * and each worker that has been served becomes a holder. A worker may be slow to fetch, so one that
 * has waited for a while is given a busy source anyway.
 */
#include "scheduler/core/data/spread.h"

#include "scheduler/core/data/announce.h"
#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/replica.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"

#include <assert.h>

/* How many workers fetch from one replica at once. */
enum {
    FAN_OUT = 2
};

#define SHORTEST_WAIT (20 * MILLISECOND)

struct spreads {
    struct heap timers; /* the spreads that have waiting replicas */
};

struct spreads *spreads_create(void)
{
    return NEW(struct spreads);
}

void spreads_destroy(struct spreads *spreads)
{
    assert(!heap_top(&spreads->timers));
    heap_free(&spreads->timers);
    free(spreads);
}

/* ---- Joining and leaving ---- */

void spread_join(struct replica *replica)
{
    assert(!replica->is_present && replica->source == 0);
    struct buffer *buffer = replica->buffer;
    if (!buffer->spread) {
        buffer->spread = NEW(struct spread);
        buffer->spread->buffer = buffer;
        list_init(&buffer->spread->fetching);
        list_init(&buffer->spread->waiting);
    }
    if (buffer->state == BUFFER_PENDING)
        list_push_back(&buffer->spread->fetching, &replica->buffer_entry);
    else
        list_push_back(&buffer->spread->waiting, &replica->buffer_entry);
}

/* Returns the replica that was serving this one, or NULL if that has gone meanwhile. */
static struct replica *release_source(const struct scheduler *scheduler, struct replica *replica)
{
    const struct worker *worker = worker_by_id(scheduler, replica->source);
    replica->source = 0;
    struct replica *source = worker ? replica_on(replica->buffer, worker) : NULL;
    if (!source || !source->is_present || source->serving == 0)
        return NULL;
    source->serving--;
    return source;
}

static void unlist_replica(struct scheduler *scheduler, struct replica *replica)
{
    struct spread *spread = replica->buffer->spread;
    list_remove(&replica->buffer_entry);
    if (!list_is_empty(&spread->waiting))
        return;
    heap_remove(&scheduler->spreads->timers, &spread->heap_node);
    if (list_is_empty(&spread->fetching)) {
        free(spread);
        replica->buffer->spread = NULL;
    }
}

void spread_leave(struct scheduler *scheduler, struct replica *replica)
{
    struct replica *source = release_source(scheduler, replica);
    if (source)
        list_move_front(&replica->buffer->replicas, &source->buffer_entry);
    unlist_replica(scheduler, replica);
}

void spread_retry(struct scheduler *scheduler, struct replica *replica)
{
    struct replica *source = release_source(scheduler, replica);
    if (source)
        list_move_back(&replica->buffer->replicas, &source->buffer_entry);
    unlist_replica(scheduler, replica);
    spread_join(replica);
    spread_advance(scheduler, replica->buffer);
}

/* ---- Serving ---- */

static void serve_next(struct scheduler *scheduler, struct spread *spread, struct replica *source)
{
    struct buffer *buffer = spread->buffer;
    struct replica *replica = list_pop(&spread->waiting, struct replica, buffer_entry);
    assert(replica && source);
    list_push_back(&spread->fetching, &replica->buffer_entry);
    replica->source = source->worker->peer.id;
    announce_ready(scheduler, buffer, &replica->worker->peer, buffer_id(buffer));

    source->serving++;
    if (source->serving >= FAN_OUT)
        list_move_back(&buffer->replicas, &source->buffer_entry);
    heap_remove(&scheduler->spreads->timers, &spread->heap_node);
}

/* A source gets twice the time that its fetches should take. */
static void start_timer(struct scheduler *scheduler, struct spread *spread)
{
    bool is_started = spread->heap_node.position != 0;
    if (is_started)
        return;
    uint64_t fetch_time = estimate_transfer_time(scheduler, NULL, NULL, spread->buffer->size);
    uint64_t deadline = scheduler->now + SHORTEST_WAIT + fetch_time * 2 * FAN_OUT;
    must(heap_set(&scheduler->spreads->timers, &spread->heap_node, deadline,
                  buffer_id(spread->buffer)));
}

void spread_advance(struct scheduler *scheduler, struct buffer *buffer)
{
    struct spread *spread = buffer->spread;
    while (spread && !list_is_empty(&spread->waiting)) {
        struct replica *source = replica_best_source(buffer);
        if (!source)
            return;
        if (source->serving >= FAN_OUT) {
            start_timer(scheduler, spread);
            return;
        }
        serve_next(scheduler, spread, source);
    }
}

void spreads_run(struct scheduler *scheduler)
{
    while (spreads_deadline(scheduler) <= scheduler->now) {
        struct spread *spread = heap_first(&scheduler->spreads->timers, struct spread, heap_node);
        serve_next(scheduler, spread, replica_best_source(spread->buffer));
        spread_advance(scheduler, spread->buffer);
    }
}

uint64_t spreads_deadline(const struct scheduler *scheduler)
{
    const struct heap_entry *first = heap_top(&scheduler->spreads->timers);
    return first ? first->key : NEVER;
}
