#include "scheduler/core/internal.h"

void queue_init(struct queue *queue, struct kind *kind, struct worker *worker, enum tier tier)
{
    *queue = (struct queue){.kind = kind, .worker = worker, .tier = tier};
    list_init(&queue->entry);
    list_init(&queue->ordinary);
}

static struct queue *queue_for(struct task *task, struct worker *worker, enum tier tier)
{
    /* One that runs ahead of its inputs can do so only where they are being made. */
    bool stays = is_pinned(task->kind) || task->missing > 0;
    list_each(queue, &worker->queues, struct queue, entry)
        if (queue->kind == task->kind && queue->tier == tier && queue->is_pinned == stays)
            return queue;
    struct queue *queue = NEW(struct queue);
    queue_init(queue, task->kind, worker, tier);
    queue->is_pinned = stays;
    list_push_back(&worker->queues, &queue->entry);
    return queue;
}

static struct queue *shared_queue_for(struct scheduler *scheduler, struct kind *kind)
{
    if (list_is_empty(&kind->shared.entry)) {
        list_push_back(&scheduler->shared, &kind->shared.entry);
        kind->is_refused = false;
    }
    return &kind->shared;
}

static void note_head(struct scheduler *scheduler, const struct queue *queue,
                      const struct task *before)
{
    const struct task *head = queue->worker ? NULL : queue_first(queue);
    if (head && before && head->footprint < before->footprint) {
        queue->kind->is_refused = false;
        scheduler->has_smaller_head = true;
    }
}

void enqueue(struct scheduler *scheduler, struct task *task, struct worker *worker, enum tier tier,
             enum end end)
{
    dequeue(scheduler, task);
    struct queue *queue =
        worker ? queue_for(task, worker, tier) : shared_queue_for(scheduler, task->kind);
    const struct task *head = queue_first(queue);
    task->state = TASK_QUEUED;
    task->queue = queue;
    if (task->priority != 0) {
        uint64_t rank = ++scheduler->last_rank;
        must(heap_set(&queue->ranked, &task->heap_node, (uint64_t)INT32_MAX - task->priority,
                      end == FRONT ? INT64_MAX - rank : INT64_MAX + rank));
    } else if (end == FRONT) {
        list_push_front(&queue->ordinary, &task->queue_entry);
    } else {
        list_push_back(&queue->ordinary, &task->queue_entry);
    }

    note_head(scheduler, queue, head);
    if (!worker)
        return;
    worker->backlog++;
    scheduler->ranked_count += task->priority != 0;
    worker_wake(scheduler, worker);
    if (!queue->is_pinned)
        victim_add(scheduler, worker);
}

void dequeue(struct scheduler *scheduler, struct task *task)
{
    struct queue *queue = task->queue;
    list_remove(&task->queue_entry);
    if (!queue)
        return;
    heap_remove(&queue->ranked, &task->heap_node);
    task->state = TASK_WAITING;
    task->queue = NULL;

    note_head(scheduler, queue, task);
    bool is_empty = !queue_first(queue);
    if (is_empty)
        list_remove(&queue->entry);
    if (!queue->worker)
        return;
    queue->worker->backlog--;
    scheduler->ranked_count -= task->priority != 0;
    worker_wake(scheduler, queue->worker); /* it may have been keeping its room for this one */
    if (is_empty) {
        heap_free(&queue->ranked);
        free(queue);
    }
}

struct task *queue_first(const struct queue *queue)
{
    struct task *ranked = heap_first(&queue->ranked, struct task, heap_node);
    return ranked && (ranked->priority > 0 || list_is_empty(&queue->ordinary))
               ? ranked
               : list_first(&queue->ordinary, struct task, queue_entry);
}

/* The far end is least related to what the worker is doing. Priorities come before that, though. */
struct task *queue_spare(const struct queue *queue)
{
    struct task *first = queue_first(queue);
    return first->priority != 0 ? first : list_last(&queue->ordinary, struct task, queue_entry);
}
