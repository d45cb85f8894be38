/*
 * A buffer may have millions of consumers. Those past the first slice are notified in later turns,
 * and a cursor marks how far that has got.
 */
#include "scheduler/core/tasks/consumers.h"

#include "scheduler/core/data/replicas.h"
#include "scheduler/core/graph/failing.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/tasks/attempts.h"
#include "scheduler/core/tasks/placement.h"

#include <assert.h>

struct notify_cursor {
    struct list entry;
    struct buffer *buffer;
    struct edge *next;
};

struct consumers {
    struct list cursors; /* they take turns */
    struct map cursors_by_buffer;
};

struct consumers *consumers_create(void)
{
    struct consumers *consumers = NEW(struct consumers);
    list_init(&consumers->cursors);
    return consumers;
}

void consumers_destroy(struct consumers *consumers)
{
    assert(list_is_empty(&consumers->cursors));
    map_free(&consumers->cursors_by_buffer);
    free(consumers);
}

/* ---- One consumer ---- */

static void on_input_ready(struct scheduler *scheduler, struct edge *edge, enum queue_end end)
{
    struct task *consumer = edge->consumer;
    /* It may have run ahead, behind a task that has moved since. */
    if (consumer->attempt && !consumer->attempt->is_aside)
        replicas_provide(scheduler, edge->buffer, consumer->attempt->worker);

    assert(consumer->missing_count > 0 && consumer->unplaced_count <= consumer->missing_count);
    bool was_last_unplaced = edge->is_unplaced && consumer->unplaced_count == 1;
    if (edge->is_unplaced)
        consumer->unplaced_count--;
    consumer->missing_count--;
    edge->is_unplaced = false;
    edge->is_missing = false;

    if (consumer->missing_count == 0 && consumer->attempt && !consumer->attempt->can_start)
        attempts_enable(scheduler, consumer->attempt);
    else if (consumer->missing_count == 0 || was_last_unplaced)
        placement_consider(scheduler, consumer, end);
}

void consumers_notify_edge(struct scheduler *scheduler, struct edge *edge, enum queue_end end)
{
    task_prefetch(edge->consumer);
    /* An actor that exists has no need of its constructor's inputs, unless it is restarted. */
    const struct instance *instance = edge->consumer->instance;
    if (edge->buffer->state == BUFFER_FAILED && !(instance && instance->is_constructed))
        fail_task_with(scheduler, edge->consumer, edge->buffer->failure);
    else if (edge->buffer->state == BUFFER_READY && edge->is_missing)
        on_input_ready(scheduler, edge, end);
}

/* ---- Slices of them ---- */

static struct edge *next_edge(const struct edge *edge)
{
    return list_next(&edge->buffer->consumers, edge, struct edge, entry);
}

/* Notes which of the buffer's consumers is to be notified next. `next` is NULL if none is left. */
static void set_cursor(struct consumers *consumers, struct buffer *buffer, struct edge *next)
{
    struct notify_cursor *cursor = map_remove(&consumers->cursors_by_buffer, buffer_id(buffer));
    if (cursor) {
        list_remove(&cursor->entry);
        free(cursor);
    }
    if (!next)
        return;
    cursor = NEW(struct notify_cursor);
    *cursor = (struct notify_cursor){.buffer = buffer, .next = next};
    list_push_back(&consumers->cursors, &cursor->entry);
    must(map_put(&consumers->cursors_by_buffer, buffer_id(buffer), cursor));
}

void consumers_notify(struct scheduler *scheduler, struct buffer *buffer)
{
    assert(buffer->state == BUFFER_READY || buffer->state == BUFFER_FAILED);
    struct edge *last = NULL;
    struct edge *next = list_first(&buffer->consumers, struct edge, entry);
    for (size_t count = 0; next && count < scheduler->options.slice; count++) {
        last = next;
        next = next_edge(next);
    }
    set_cursor(scheduler->consumers, buffer, next);

    /* They are notified in reverse, so that the first ends up at the front of its queue. */
    for (struct edge *edge = last; edge;
         edge = list_previous(&buffer->consumers, edge, struct edge, entry))
        consumers_notify_edge(scheduler, edge, QUEUE_FRONT);
}

void consumers_notify_more(struct scheduler *scheduler)
{
    struct notify_cursor *cursor =
        list_first(&scheduler->consumers->cursors, struct notify_cursor, entry);
    if (!cursor)
        return;
    struct edge *next = cursor->next;
    for (size_t count = 0; next && count < scheduler->options.slice; count++) {
        consumers_notify_edge(scheduler, next, QUEUE_BACK);
        next = next_edge(next);
    }
    set_cursor(scheduler->consumers, cursor->buffer, next);
}

bool consumers_have_more(const struct scheduler *scheduler)
{
    return !list_is_empty(&scheduler->consumers->cursors);
}

void consumers_remove_edge(struct scheduler *scheduler, struct edge *edge)
{
    const struct notify_cursor *cursor =
        map_get(&scheduler->consumers->cursors_by_buffer, buffer_id(edge->buffer));
    if (cursor && cursor->next == edge)
        set_cursor(scheduler->consumers, edge->buffer, next_edge(edge));
    list_remove(&edge->entry);
}
