/*
 * A buffer that many workers need spreads as a tree: each holder serves only a few at once, and
 * each that has been served becomes a holder. A receiver may be slow to fetch, so nobody waits for
 * long.
 */
#include "scheduler/core/internal.h"

enum {
    FAN_OUT = 2
};
#define SHORTEST_PATIENCE (20 * MILLISECOND)

struct replica *best_source(const struct buffer *buffer)
{
    list_each(replica, &buffer->replicas, struct replica, buffer_entry)
        if (!is_away(replica->worker))
            return replica;
    return list_first(&buffer->replicas, struct replica, buffer_entry);
}

void spread_join(struct replica *replica)
{
    struct buffer *buffer = replica->buffer;
    if (!buffer->spread) {
        buffer->spread = NEW(struct spread);
        buffer->spread->buffer = buffer;
        list_init(&buffer->spread->fetching);
        list_init(&buffer->spread->waiting);
    }
    list_push_back(buffer->state == BUFFER_PENDING ? &buffer->spread->fetching
                                                   : &buffer->spread->waiting,
                   &replica->buffer_entry);
}

static struct replica *source_of(const struct scheduler *scheduler, const struct replica *replica)
{
    const struct worker *worker = worker_by_id(scheduler, replica->source);
    struct replica *source = worker ? replica_on(replica->buffer, worker) : NULL;
    return source && source->is_present && source->serving > 0 ? source : NULL;
}

void spread_leave(struct scheduler *scheduler, struct replica *replica, bool has_failed)
{
    struct buffer *buffer = replica->buffer;
    struct replica *source = source_of(scheduler, replica);
    replica->source = 0;
    if (source) {
        source->serving--;
        (has_failed ? list_move_back : list_move_front)(&buffer->replicas, &source->buffer_entry);
    }

    struct spread *spread = buffer->spread;
    list_remove(&replica->buffer_entry);
    if (list_is_empty(&spread->waiting))
        heap_remove(&scheduler->spreads, &spread->heap_node);
    if (list_is_empty(&spread->waiting) && list_is_empty(&spread->fetching)) {
        free(spread);
        buffer->spread = NULL;
    }
}

static void serve_next(struct scheduler *scheduler, struct buffer *buffer, struct replica *source)
{
    struct spread *spread = buffer->spread;
    struct replica *replica = list_pop(&spread->waiting, struct replica, buffer_entry);
    list_push_back(&spread->fetching, &replica->buffer_entry);
    replica->source = source->worker->peer.id;
    buffer_announce(scheduler, buffer, &replica->worker->peer, buffer_id(buffer));
    if (++source->serving >= FAN_OUT)
        list_move_back(&buffer->replicas, &source->buffer_entry);
    heap_remove(&scheduler->spreads, &spread->heap_node);
}

void spread_advance(struct scheduler *scheduler, struct buffer *buffer)
{
    struct spread *spread = buffer->spread;
    struct replica *source;
    while (spread && !list_is_empty(&spread->waiting) && (source = best_source(buffer))) {
        if (source->serving < FAN_OUT) {
            serve_next(scheduler, buffer, source);
            continue;
        }
        uint64_t time = transfer_time(scheduler, NULL, NULL, buffer->size);
        if (!spread->heap_node.position)
            must(heap_set(&scheduler->spreads, &spread->heap_node,
                          scheduler->now + SHORTEST_PATIENCE + time * 2 * FAN_OUT,
                          buffer_id(buffer)));
        return;
    }
}

void spreads_run(struct scheduler *scheduler)
{
    while (heap_top(&scheduler->spreads) && heap_top(&scheduler->spreads)->key <= scheduler->now) {
        struct buffer *buffer = heap_first(&scheduler->spreads, struct spread, heap_node)->buffer;
        serve_next(scheduler, buffer, best_source(buffer));
        spread_advance(scheduler, buffer);
    }
}
