/*
 * Tells tasks that an input is ready, or has failed. A buffer may have millions of consumers, so
 * after the first slice of them the rest hear in later turns.
 */
#include "scheduler/core/internal.h"

struct audience {
    struct list entry;
    struct buffer *buffer;
    struct edge *next;
};

void consumer_tell(struct scheduler *scheduler, struct edge *edge, enum end end)
{
    struct task *consumer = edge->consumer;
    prefetch_task(consumer);
    if (edge->buffer->state == BUFFER_FAILED)
        task_inherit_failure(scheduler, consumer, edge->buffer->failure);
    if (edge->buffer->state != BUFFER_READY || !edge->is_missing)
        return;

    if (consumer->attempt) /* it ran ahead, behind a task that may have moved since */
        replica_provide(scheduler, edge->buffer, consumer->attempt->worker);
    bool may_follow = edge->is_unplaced && --consumer->unplaced == 0;
    edge->is_missing = edge->is_unplaced = false;
    if (--consumer->missing == 0 && consumer->attempt)
        attempt_enable(scheduler, consumer->attempt);
    else if (consumer->missing == 0 || may_follow)
        placement_consider(scheduler, consumer, end);
}

static struct edge *after(const struct edge *edge)
{
    return list_next(&edge->buffer->consumers, edge, struct edge, entry);
}

/* Notes who is to hear next. NULL if nobody is left. */
static void set_next(struct scheduler *scheduler, struct buffer *buffer, struct edge *next)
{
    struct audience *audience = map_remove(&scheduler->audiences_by_buffer, buffer_id(buffer));
    if (audience)
        list_remove(&audience->entry);
    free(audience);
    if (!next)
        return;
    audience = NEW(struct audience);
    *audience = (struct audience){.buffer = buffer, .next = next};
    list_push_back(&scheduler->audiences, &audience->entry);
    must(map_put(&scheduler->audiences_by_buffer, buffer_id(buffer), audience));
}

/* In reverse, so that the first of them ends up in front. */
void consumers_tell(struct scheduler *scheduler, struct buffer *buffer)
{
    struct edge *last = NULL;
    struct edge *next = list_first(&buffer->consumers, struct edge, entry);
    for (size_t count = 0; next && count < scheduler->options.slice; count++)
        next = after(last = next);
    set_next(scheduler, buffer, next);
    for (; last; last = list_previous(&buffer->consumers, last, struct edge, entry))
        consumer_tell(scheduler, last, FRONT);
}

void consumers_tell_more(struct scheduler *scheduler)
{
    struct audience *audience = list_first(&scheduler->audiences, struct audience, entry);
    if (!audience)
        return;
    struct edge *next = audience->next;
    for (size_t count = 0; next && count < scheduler->options.slice; count++, next = after(next))
        consumer_tell(scheduler, next, BACK);
    set_next(scheduler, audience->buffer, next);
}

void consumer_leave(struct scheduler *scheduler, struct edge *edge)
{
    const struct audience *audience =
        map_get(&scheduler->audiences_by_buffer, buffer_id(edge->buffer));
    if (audience && audience->next == edge)
        set_next(scheduler, edge->buffer, after(edge));
    list_remove(&edge->entry);
}
