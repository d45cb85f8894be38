/*
 * A worker's queues are created as tasks come, and freed when they are empty. A shared queue is a
 * part of its class. A queue of either kind is in lanes for just as long as it has tasks.
 */
#include "scheduler/core/model/queue.h"

#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/lane_table.h"
#include "scheduler/core/model/needs.h"
#include "scheduler/core/model/reservation.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/model/worker.h"

#include <assert.h>

struct queues *queues_create(void)
{
    struct queues *queues = NEW(struct queues);
    list_init(&queues->shared);
    return queues;
}

void queues_destroy(struct queues *queues)
{
    assert(list_is_empty(&queues->shared) && queues->ranked_count == 0);
    free(queues);
}

static void init_queue(struct queue *queue, struct task_class *task_class, enum locality locality)
{
    *queue = (struct queue){.task_class = task_class, .locality = locality};
    list_init(&queue->entry);
    list_init(&queue->ordinary);
    list_init(&queue->loose_entry);
    list_init(&queue->listings);
}

void queue_init_shared(struct queue *queue, struct task_class *task_class)
{
    init_queue(queue, task_class, LOCALITY_NONE);
}

/* ---- A worker's queues ---- */

/* The address of a class is aligned, which leaves its low bits for the rest. */
static uint64_t key_of(const struct task_class *task_class, enum locality locality, bool is_bound)
{
    return (uintptr_t)task_class | (uint64_t)locality << 1 | is_bound;
}

static struct queue *worker_queue_for(const struct task *task, struct worker *worker,
                                      enum locality locality)
{
    /* A task whose inputs are missing can start only on the worker that is making them. */
    bool is_bound = needs_are_bound(&task->task_class->needs) || task->missing_count > 0 ||
                    (task->instance && instance_is_at_home(task->instance, worker));
    uint64_t key = key_of(task->task_class, locality, is_bound);
    struct queue *queue = map_get(&worker->queues_by_key, key);
    if (queue)
        return queue;

    queue = NEW(struct queue);
    init_queue(queue, task->task_class, locality);
    queue->worker = worker;
    queue->is_bound = is_bound;
    must(map_put(&worker->queues_by_key, key, queue));
    if (!is_bound)
        list_push_back(&worker->loose_queues, &queue->loose_entry);
    return queue;
}

static void destroy_worker_queue(struct queue *queue)
{
    map_remove(&queue->worker->queues_by_key,
               key_of(queue->task_class, queue->locality, queue->is_bound));
    list_remove(&queue->loose_entry);
    heap_free(&queue->ranked);
    free(queue);
}

/* ---- Keeping the lanes in order ---- */

/* Of tasks with one priority, those nearest their data go first, and then those that run ahead. */
struct tree_key queue_rank_of(const struct task *task)
{
    return (struct tree_key){.major = (uint64_t)INT32_MAX - task->priority,
                             .minor = (uint64_t)task->queue->locality << 1 | !task->missing_count,
                             .tiebreak = task->sequence};
}

bool queue_outranks(const struct task *a, const struct task *b)
{
    const struct client *a_root = a->task_class->client, *b_root = b->task_class->client;
    return a_root == b_root ? a->priority > b->priority : a_root->priority > b_root->priority;
}

/* A task's priority counts only within its client. */
bool queue_goes_before(const struct task *a, const struct task *b, enum processor processor)
{
    const struct client *a_root = a->task_class->client, *b_root = b->task_class->client;
    bool is_one_client = a_root == b_root;
    struct tree_key a_rank =
        is_one_client ? queue_rank_of(a) : client_rank(a_root, processor, a->sequence);
    struct tree_key b_rank =
        is_one_client ? queue_rank_of(b) : client_rank(b_root, processor, b->sequence);
    return tree_key_precedes(&a_rank, &b_rank);
}

static bool has_loose_cpu_tasks(const struct queue *queue)
{
    return !queue->is_bound && queue->task_class->needs.device == TREADLE_CPU_WORKER;
}

static bool has_any_priority(const struct task *task)
{
    return task->priority != 0 || task->task_class->client->priority != 0;
}

/* `head` has taken the place of `earlier` as the queue's first task. Either may be NULL. */
static void on_new_head(struct scheduler *scheduler, struct queue *queue, const struct task *head,
                        const struct task *earlier)
{
    if (!head) {
        list_remove(&queue->entry);
        lane_table_remove_queue(scheduler, queue);
        return;
    }
    queue->rank = queue_rank_of(head);
    if (!earlier) {
        list_push_back(queue->worker ? &queue->worker->queues : &scheduler->queues->shared,
                       &queue->entry);
        lane_table_add_queue(scheduler, queue);
        return;
    }
    list_each(listing, &queue->listings, struct listing, entry)
        lane_reorder(listing);

    /* Workers that refused the earlier task, for its size or its function, may take this one. */
    if (head->function != earlier->function || head->footprint < earlier->footprint ||
        head->host_footprint != earlier->host_footprint)
        lane_table_offer_again(scheduler, queue);
}

/* ---- Adding ---- */

/*
 * The heap gives the least key first. Its tie-breaker counts outwards from the middle of its range,
 * downwards for the front and upwards for the back.
 */
static void add_ranked(struct queues *queues, struct queue *queue, struct task *task,
                       enum queue_end end)
{
    uint64_t rank = ++queues->last_rank;
    uint64_t key = (uint64_t)INT32_MAX - task->priority;
    uint64_t tie_breaker = end == QUEUE_FRONT ? INT64_MAX - rank : INT64_MAX + rank;
    must(heap_set(&queue->ranked, &task->heap_node, key, tie_breaker));
}

void queue_add(struct scheduler *scheduler, struct task *task, struct worker *worker,
               enum locality locality, enum queue_end end)
{
    assert(task->state == TASK_WAITING || task->state == TASK_QUEUED);
    assert(task->function && task->unplaced_count == 0 && (worker || task->missing_count == 0));
    queue_remove(scheduler, task);
    struct queue *queue =
        worker ? worker_queue_for(task, worker, locality) : &task->task_class->shared;
    const struct task *earlier_head = queue_first(queue);
    task->state = TASK_QUEUED;
    task->queue = queue;
    if (task->priority != 0)
        add_ranked(scheduler->queues, queue, task, end);
    else if (end == QUEUE_FRONT)
        list_push_front(&queue->ordinary, &task->entry);
    else
        list_push_back(&queue->ordinary, &task->entry);

    if (queue_first(queue) == task)
        on_new_head(scheduler, queue, task, earlier_head);
    if (!worker)
        return;
    worker->backlog++;
    if (has_loose_cpu_tasks(queue))
        scheduler->queues->loose_cpu_count++;
    if (has_any_priority(task))
        scheduler->queues->ranked_count++;
    worker_wake(scheduler, worker);
    if (!queue->is_bound)
        worker_mark_as_victim(scheduler, worker);
}

/* ---- Taking ---- */

void queue_remove(struct scheduler *scheduler, struct task *task)
{
    struct queue *queue = task->queue;
    assert((task->state == TASK_QUEUED) == (queue != NULL));
    bool was_first = queue && queue_first(queue) == task;
    list_remove(&task->entry);
    if (!queue)
        return;
    reservation_end_if_any(scheduler, task);
    heap_remove(&queue->ranked, &task->heap_node);
    task->state = TASK_WAITING;
    task->queue = NULL;

    const struct task *head = queue_first(queue);
    if (was_first)
        on_new_head(scheduler, queue, head, task);

    struct worker *worker = queue->worker;
    if (!worker)
        return;
    assert(worker->backlog > 0);
    worker->backlog--;
    if (has_loose_cpu_tasks(queue))
        scheduler->queues->loose_cpu_count--;
    if (has_any_priority(task))
        scheduler->queues->ranked_count--;
    worker_wake(scheduler, worker); /* it may have been keeping its room for this task */
    if (!head)
        destroy_worker_queue(queue);
}

struct task *queue_first(const struct queue *queue)
{
    struct task *ranked = heap_first(&queue->ranked, struct task, heap_node);
    if (ranked && (ranked->priority > 0 || list_is_empty(&queue->ordinary)))
        return ranked;
    return list_first(&queue->ordinary, struct task, entry);
}

/* The task at the back is least related to what the worker is doing. A priority outweighs that. */
struct task *queue_spare(const struct queue *queue)
{
    struct task *first = queue_first(queue);
    return first->priority != 0 ? first : list_last(&queue->ordinary, struct task, entry);
}
