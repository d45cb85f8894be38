/*
 * The workers that have been woken take tasks, the least loaded first. A worker that has room and
 * finds nothing *rests*. It is looked at again only when something wakes it, when a shared queue
 * has a task that it has not seen, or to steal. So a turn costs what has changed in it, however
 * many workers there are.
 *
 * A GPU worker whose device is full rests in a heap of its own, where only CPU tasks disturb it.
 */
#include "scheduler/core/policy/dispatch.h"

#include "proto/messages/ids.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/policy/admission.h"
#include "scheduler/core/policy/steal.h"
#include "scheduler/core/tasks/assign.h"
#include "scheduler/core/tasks/placement.h"

#include <assert.h>

/* This many thieves may find nothing in one turn. The next try is then left to a timer. */
enum {
    FAILED_THEFT_LIMIT = 4
};

/* That timer's delay doubles, between these bounds, for as long as nothing is stolen. */
#define SHORTEST_STEAL_DELAY MILLISECOND
#define LONGEST_STEAL_DELAY (250 * MILLISECOND)

struct dispatch {
    struct heap awake, resting, resting_cores; /* workers, the least loaded first */
    VEC(struct worker *) set_aside; /* that have found nothing in this turn, and may come to rest */
    uint64_t steal_at, steal_delay;
};

struct dispatch *dispatch_create(void)
{
    struct dispatch *dispatch = NEW(struct dispatch);
    dispatch->steal_at = NEVER;
    return dispatch;
}

void dispatch_destroy(struct dispatch *dispatch)
{
    heap_free(&dispatch->awake);
    heap_free(&dispatch->resting);
    heap_free(&dispatch->resting_cores);
    vec_free(&dispatch->set_aside);
    free(dispatch);
}

uint64_t dispatch_deadline(const struct scheduler *scheduler)
{
    return scheduler->dispatch->steal_at;
}

/* ---- The heaps of workers ---- */

static struct heap *heap_for(struct dispatch *dispatch, enum dispatch_state state)
{
    assert(state != DISPATCH_FULL);
    if (state == DISPATCH_RESTING_CORES)
        return &dispatch->resting_cores;
    return state == DISPATCH_AWAKE ? &dispatch->awake : &dispatch->resting;
}

void dispatch_forget_worker(struct scheduler *scheduler, struct worker *worker)
{
    if (worker->dispatch.state == DISPATCH_FULL)
        return;
    heap_remove(heap_for(scheduler->dispatch, worker->dispatch.state), &worker->dispatch.heap_node);
    worker->dispatch.state = DISPATCH_FULL;
}

/*
 * Of two workers with equal queues, the one with clearly more free memory comes first. After that
 * the lower id does, so that light work keeps going to the same worker, whose caches are warm.
 */
static void file_worker(struct scheduler *scheduler, struct worker *worker,
                        enum dispatch_state state)
{
    if (worker->dispatch.state != state)
        dispatch_forget_worker(scheduler, worker);
    worker->dispatch.state = state;
    uint64_t eighths_used =
        min_u64(worker_committed_bytes(worker) / (worker->memory_limit / 8 + 1), 64);
    uint64_t tie_breaker = eighths_used * PEER_ID_LIMIT + worker->peer.id;
    must(heap_set(heap_for(scheduler->dispatch, state), &worker->dispatch.heap_node,
                  worker->queued_time, tie_breaker));
}

static void set_aside(struct scheduler *scheduler, struct worker *worker)
{
    dispatch_forget_worker(scheduler, worker);
    must(vec_push(&scheduler->dispatch->set_aside, worker));
}

/* Lets the workers that were set aside rest, if they have room and have not been woken since. */
static void put_to_rest(struct scheduler *scheduler)
{
    vec_each(item, &scheduler->dispatch->set_aside) {
        struct worker *worker = *item;
        if (worker->dispatch.state != DISPATCH_FULL)
            continue;
        bool has_room = worker->busy_share < WHOLE_SHARE || admission_has_short_queue(worker);
        if (has_room && admission_is_open(worker))
            file_worker(scheduler, worker, DISPATCH_RESTING);
        else if (admission_is_open_to_cpu_tasks(worker))
            file_worker(scheduler, worker, DISPATCH_RESTING_CORES);
    }
    scheduler->dispatch->set_aside.count = 0;
}

/* ---- Choosing a task ---- */

/* Clients take turns, by the time that they have had. Priorities count only within one client. */
static bool goes_before(const struct task *a, const struct task *b)
{
    if (a->client != b->client) {
        if (a->client->usage != b->client->usage)
            return a->client->usage < b->client->usage;
        return a->sequence < b->sequence;
    }
    if (a->priority != b->priority)
        return a->priority > b->priority;
    if (a->queue->locality != b->queue->locality)
        return a->queue->locality < b->queue->locality;
    bool a_runs_ahead = a->missing_count > 0;
    bool b_runs_ahead = b->missing_count > 0;
    if (a_runs_ahead != b_runs_ahead)
        return a_runs_ahead;
    return a->sequence < b->sequence;
}

/* Returns the best of `best`, which may be NULL, and the first tasks of these queues. */
static struct task *best_task_in(struct scheduler *scheduler, const struct list *queues,
                                 struct worker *worker, bool is_for_cores, struct task *best)
{
    list_each(queue, queues, struct queue, entry) {
        if (needs_make_cpu_task(&queue->task_class->needs, worker) != is_for_cores)
            continue;
        struct task *task = queue_first(queue);
        task_prefetch(task);
        if (best && !goes_before(task, best))
            continue;
        if (admission_allows(scheduler, task, worker)) {
            best = task;
        } else {
            worker->dispatch.has_refused = true;
            admission_note_refusal(scheduler, task, worker);
        }
    }
    return best;
}

static struct task *best_task(struct scheduler *scheduler, struct worker *worker, bool is_for_cores)
{
    struct task *task = best_task_in(scheduler, &worker->queues, worker, is_for_cores, NULL);
    return best_task_in(scheduler, &scheduler->queues->shared, worker, is_for_cores, task);
}

static struct task *choose_device_task(struct scheduler *scheduler, struct worker *worker)
{
    struct task *task = best_task(scheduler, worker, /* is_for_cores */ false);
    if (!task)
        return NULL;

    /* If the best task must wait for room so do the others, or small ones could starve it. */
    if (!admission_has_room(scheduler, task, worker)) {
        if (admission_has_enough_growth(task, worker))
            worker->dispatch.has_refused = true;
        return NULL;
    }
    if (scheduler->queues->ranked_count == 0)
        return task;
    struct task *more_urgent = steal_find_more_urgent(scheduler, worker, task);
    return more_urgent ? more_urgent : task;
}

static struct task *choose_task(struct scheduler *scheduler, struct worker *worker)
{
    worker->dispatch.has_refused = false;
    struct task *task = admission_is_open(worker) ? choose_device_task(scheduler, worker) : NULL;
    if (!task && admission_is_open_to_cpu_tasks(worker))
        task = best_task(scheduler, worker, /* is_for_cores */ true);
    return task;
}

/* ---- Feeding workers ---- */

static bool has_unseen_shared_task(const struct scheduler *scheduler, bool is_for_cores)
{
    list_each(queue, &scheduler->queues->shared, struct queue, entry) {
        const struct task_class *task_class = queue->task_class;
        if (!task_class->is_refused &&
            (!is_for_cores || task_class->needs.device == TREADLE_CPU_WORKER))
            return true;
    }
    return false;
}

/* Returns the least loaded worker that may find a task, or NULL if none may. */
static struct worker *next_worker(struct scheduler *scheduler)
{
    struct list *woken = &scheduler->workers->woken;
    while (!list_is_empty(woken))
        file_worker(scheduler, list_pop(woken, struct worker, woken_entry), DISPATCH_AWAKE);

    const struct heap_entry *next = heap_top(&scheduler->dispatch->awake);
    const struct heap_entry *resting = heap_top(&scheduler->dispatch->resting);
    if (resting && (!next || heap_precedes(resting, next)) &&
        has_unseen_shared_task(scheduler, /* is_for_cores */ false))
        next = resting;
    if (!next && has_unseen_shared_task(scheduler, /* is_for_cores */ true))
        next = heap_top(&scheduler->dispatch->resting_cores);
    return next ? CONTAINER_OF(next->node, struct worker, dispatch.heap_node) : NULL;
}

/*
 * Every worker has passed over the tasks that now head the shared queues. One of those may be too
 * large for all of them, and then fails, which leaves a new task at the head.
 */
static void mark_shared_queues_as_refused(struct scheduler *scheduler)
{
    list_each(queue, &scheduler->queues->shared, struct queue, entry) {
        bool is_still_queued = placement_check_size(scheduler, queue_first(queue));
        queue->task_class->is_refused = is_still_queued;
    }
}

static void feed_workers(struct scheduler *scheduler)
{
    for (struct worker *worker = next_worker(scheduler); worker; worker = next_worker(scheduler)) {
        steal_recall_if_misjudged(scheduler, worker);
        struct task *task = choose_task(scheduler, worker);
        if (task)
            assign_task(scheduler, task, worker);
        else
            set_aside(scheduler, worker);

        if (scheduler->queues->has_smaller_head) { /* the workers that were set aside may take it */
            put_to_rest(scheduler);
            scheduler->queues->has_smaller_head = false;
        }
    }
    mark_shared_queues_as_refused(scheduler);
    put_to_rest(scheduler);
}

/* ---- Stealing ---- */

/*
 * Lets resting workers try to steal, until one is assigned a task. It returns false if none is.
 * Each thief that neither finds a task nor recalls any uses up one of `*tries`.
 */
static bool steal_one_task(struct scheduler *scheduler, size_t *tries)
{
    while (*tries > 0 && !list_is_empty(&scheduler->workers->victims)) {
        struct worker *thief =
            heap_first(&scheduler->dispatch->resting, struct worker, dispatch.heap_node);
        if (!thief)
            break;
        struct task *task = admission_is_open(thief) ? steal_find_queued(scheduler, thief) : NULL;
        if (task) {
            assign_task(scheduler, task, thief);
            return true;
        }
        if (!steal_recall_for(scheduler, thief))
            (*tries)--;
        set_aside(scheduler, thief);
    }
    return false;
}

/* A task becomes worth stealing just by waiting. No event marks that moment, so a timer has to. */
static void plan_next_theft(struct scheduler *scheduler, bool has_stolen)
{
    struct dispatch *dispatch = scheduler->dispatch;
    if (list_is_empty(&scheduler->workers->victims) || !heap_top(&dispatch->resting)) {
        dispatch->steal_at = NEVER;
        dispatch->steal_delay = 0;
        return;
    }
    bool is_timer_running = dispatch->steal_at != NEVER && dispatch->steal_at > scheduler->now;
    if (is_timer_running && !has_stolen)
        return;
    uint64_t delay = has_stolen ? 0 : 2 * dispatch->steal_delay;
    dispatch->steal_delay = min_u64(max_u64(delay, SHORTEST_STEAL_DELAY), LONGEST_STEAL_DELAY);
    dispatch->steal_at = scheduler->now + dispatch->steal_delay;
}

void dispatch_run(struct scheduler *scheduler)
{
    /* When the timer is due every thief gets a try, since they may differ in what they can run. */
    size_t tries = FAILED_THEFT_LIMIT;
    if (scheduler->dispatch->steal_at <= scheduler->now)
        tries += scheduler->dispatch->resting.entries.count;

    feed_workers(scheduler);
    bool has_stolen = false;
    while (steal_one_task(scheduler, &tries)) {
        has_stolen = true;
        feed_workers(scheduler);
    }
    put_to_rest(scheduler);
    plan_next_theft(scheduler, has_stolen);
}
