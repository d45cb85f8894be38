/*
 * At the end of each turn, the workers that something has woken take tasks, the least loaded first.
 * One that has room and finds nothing rests, and is woken only when a shared queue has something
 * new for it. So a turn costs what has changed in it, however many workers there are.
 */
#include "scheduler/core/internal.h"

/* Tasks that take next to no time still cost microseconds each, which other clients wait for. */
enum {
    QUEUE_LENGTH = 512
};

/* Thefts that may come to nothing in one turn, before the next try is left to a timer. */
enum {
    FAILED_THEFT_LIMIT = 4
};
#define SHORTEST_PATIENCE MILLISECOND
#define LONGEST_PATIENCE (250 * MILLISECOND)

/* ---- Workers' heaps ---- */

void worker_forget(struct worker *worker)
{
    if (worker->heap)
        heap_remove(worker->heap, &worker->heap_node);
    worker->heap = NULL;
}

/* Among equals the emptiest comes first, and then always the same one, which is warm. */
static void file_under(struct heap *heap, struct worker *worker)
{
    if (worker->heap != heap)
        worker_forget(worker);
    worker->heap = heap;
    uint64_t eighths = min_u64(committed_bytes(worker) / (worker->memory_limit / 8 + 1), 64);
    must(heap_set(heap, &worker->heap_node, worker->queued_time,
                  eighths * PEER_ID_LIMIT + worker->peer.id));
}

void worker_wake(struct scheduler *scheduler, struct worker *worker)
{
    if (!list_is_empty(&worker->entry) && list_is_empty(&worker->waking_entry))
        list_push_back(&scheduler->waking, &worker->waking_entry);
}

/* ---- What a worker can take ---- */

/* What a task would add to a worker, if that takes it past three quarters of its limit; or 0. */
static uint64_t excess_growth(const struct task *task, const struct worker *worker)
{
    int64_t growth = expected_growth(task);
    return growth > 0 && committed_bytes(worker) + growth > worker->memory_limit / 4 * 3 ? growth
                                                                                         : 0;
}

/* A client's sources wait for its consumers, if those are about to free enough to matter. */
static bool memory_allows(const struct task *task, const struct worker *worker)
{
    if (is_stuck(worker))
        return expected_growth(task) <= 0;
    if (worker->draining == 0 || worker->draining_client != task->client->peer.id)
        return true;
    uint64_t growth = excess_growth(task, worker);
    return growth == 0 || worker->draining < growth / 8;
}

/* With nothing to wait for, a full worker still gets only enough such tasks to stay busy. */
static bool is_busy_enough(const struct task *task, const struct worker *worker)
{
    if (worker->attempt_count <= (task->input_count > 0))
        return false;
    uint64_t growth = excess_growth(task, worker);
    return growth > 0 && worker->promised_bytes + growth > worker->memory_limit / 64;
}

bool is_admissible(const struct scheduler *scheduler, const struct task *task,
                   const struct worker *worker)
{
    const struct kind *kind = task->kind;
    return !task->client->peer.has_left && task->footprint <= worker->memory_limit &&
           is_welcome(kind, worker) && !worker->gang &&
           obstacle_to(kind, worker, NULL) == NO_OBSTACLE && memory_allows(task, worker) &&
           (!kind->gpus || gang_size_around(scheduler, kind, worker) == kind->gpus);
}

static bool is_open(const struct worker *worker)
{
    return !is_away(worker) && !worker->recalled_for && !worker->gang &&
           worker->attempt_count < QUEUE_LENGTH;
}

static bool has_short_queue(const struct worker *worker)
{
    return worker->queued_time < QUEUE_TIME && worker->incoming_bytes < worker->memory_limit / 4;
}

bool has_room_for(const struct scheduler *scheduler, const struct task *task,
                  const struct worker *worker)
{
    uint64_t share = share_on(task->kind, worker);
    if (worker->attempt_count == 0 || is_stuck(worker))
        return true;
    if (is_busy_enough(task, worker) || task->kind->gpus)
        return false;
    if (task->missing == 0 && worker->busy_share + share <= WHOLE_SHARE)
        return true;
    if (task->runs_once) /* if the worker were lost, it would fail without having had its turn */
        return false;

    /* One more may always wait there while its inputs are made, fetched or read back. */
    bool has_inputs_to_await = task->missing > 0 || task->footprint > task->memory;
    if (has_inputs_to_await && worker->attempt_count * share <= WHOLE_SHARE)
        return true;
    bool is_overdue = expected_wait(scheduler, worker) > 4 * QUEUE_TIME;
    return has_short_queue(worker) && (!is_overdue || (task->queue && task->queue->is_pinned));
}

/* Clients take turns by the time that they have had. Priorities count only within one. */
static bool goes_before(const struct task *a, const struct task *b)
{
    if (a->client != b->client)
        return a->client->usage != b->client->usage ? a->client->usage < b->client->usage
                                                    : a->place < b->place;
    if (a->priority != b->priority)
        return a->priority > b->priority;
    if (a->queue->tier != b->queue->tier)
        return a->queue->tier < b->queue->tier;
    return (a->missing > 0) != (b->missing > 0) ? a->missing > 0 : a->place < b->place;
}

static struct task *best_of(const struct scheduler *scheduler, const struct list *queues,
                            struct worker *worker, struct task *best)
{
    list_each(queue, queues, struct queue, entry) {
        struct task *task = queue_first(queue);
        prefetch_task(task);
        if (best && !goes_before(task, best))
            continue;
        if (is_admissible(scheduler, task, worker))
            best = task;
        else
            worker->has_refused = true;
    }
    return best;
}

/* If the best task must wait for room, so do the others: small ones must not starve a large one. */
static struct task *next_task_for(struct scheduler *scheduler, struct worker *worker)
{
    steal_misjudged(scheduler, worker);
    if (!is_open(worker))
        return NULL;
    worker->has_refused = false;
    struct task *task = best_of(scheduler, &worker->queues, worker, NULL);
    task = best_of(scheduler, &scheduler->shared, worker, task);
    if (task && !has_room_for(scheduler, task, worker)) {
        worker->has_refused |= is_busy_enough(task, worker);
        return NULL;
    }
    struct task *urgent =
        task && scheduler->ranked_count > 0 ? steal_queued(scheduler, worker, task) : NULL;
    return urgent ? urgent : task;
}

/* ---- Feeding ---- */

static bool has_news_for_the_resting(const struct scheduler *scheduler)
{
    list_each(queue, &scheduler->shared, struct queue, entry)
        if (!queue->kind->is_refused)
            return true;
    return false;
}

static void note_refusals(struct scheduler *scheduler)
{
    list_each(queue, &scheduler->shared, struct queue, entry)
        queue->kind->is_refused = placement_check_size(scheduler, queue_first(queue));
}

/* NULL once no worker has anything to look at. */
static struct worker *next_worker(struct scheduler *scheduler)
{
    for (struct worker *woken; (woken = list_pop(&scheduler->waking, struct worker, waking_entry));)
        file_under(&scheduler->awake, woken);

    const struct heap_entry *awake = heap_top(&scheduler->awake);
    const struct heap_entry *resting = heap_top(&scheduler->resting);
    if (resting && (!awake || heap_precedes(resting, awake)) && has_news_for_the_resting(scheduler))
        awake = resting;
    return awake ? CONTAINER_OF(awake->node, struct worker, heap_node) : NULL;
}

static void set_aside(struct scheduler *scheduler, struct worker *worker)
{
    worker_forget(worker);
    must(vec_push(&scheduler->refusers, worker));
}

static void put_to_rest(struct scheduler *scheduler)
{
    vec_each(worker, &scheduler->refusers)
        if (!(*worker)->heap && is_open(*worker) &&
            ((*worker)->busy_share < WHOLE_SHARE || has_short_queue(*worker)))
            file_under(&scheduler->resting, *worker);
    scheduler->refusers.count = 0;
}

static void feed(struct scheduler *scheduler)
{
    for (struct worker *worker; (worker = next_worker(scheduler));) {
        struct task *task = next_task_for(scheduler, worker);
        if (task)
            attempt_start(scheduler, task, worker);
        else
            set_aside(scheduler, worker);
        if (scheduler->has_smaller_head) /* it may suit those that the last did not */
            put_to_rest(scheduler);
        scheduler->has_smaller_head = false;
    }
    note_refusals(scheduler);
    put_to_rest(scheduler);
}

/* ---- Stealing ---- */

/* True if a task has been assigned. Thieves that find nothing are set aside, for others to try. */
static bool steal(struct scheduler *scheduler, size_t *tries)
{
    struct worker *thief;
    while (*tries > 0 && !list_is_empty(&scheduler->victims) &&
           (thief = heap_first(&scheduler->resting, struct worker, heap_node))) {
        struct task *task = is_open(thief) ? steal_queued(scheduler, thief, NULL) : NULL;
        if (task) {
            attempt_start(scheduler, task, thief);
            return true;
        }
        *tries -= !steal_assigned(scheduler, thief);
        set_aside(scheduler, thief);
    }
    return false;
}

/* Waiting makes a task worth moving, and no event marks that. */
static void plan_next_theft(struct scheduler *scheduler, bool has_stolen)
{
    if (list_is_empty(&scheduler->victims) || !heap_top(&scheduler->resting)) {
        scheduler->steal_at = NEVER;
        scheduler->steal_patience = 0;
    } else if (has_stolen || scheduler->steal_at <= scheduler->now ||
               scheduler->steal_at == NEVER) {
        uint64_t doubled = has_stolen ? 0 : 2 * scheduler->steal_patience;
        scheduler->steal_patience = min_u64(max_u64(doubled, SHORTEST_PATIENCE), LONGEST_PATIENCE);
        scheduler->steal_at = scheduler->now + scheduler->steal_patience;
    }
}

void dispatch_run(struct scheduler *scheduler)
{
    /* The timer's turn gives every thief its chance, since they may differ in what they can run. */
    size_t tries = FAILED_THEFT_LIMIT;
    if (scheduler->steal_at <= scheduler->now)
        tries += scheduler->resting.entries.count;
    bool has_stolen = false;
    feed(scheduler);
    for (; steal(scheduler, &tries); has_stolen = true)
        feed(scheduler);
    put_to_rest(scheduler);
    plan_next_theft(scheduler, has_stolen);
}
