/*
 * The workers that have been woken take tasks, the least loaded first. A worker that has room and
 * finds nothing *rests*. It is looked at again only when something wakes it, when a shared lane
 * has a task that it has not seen, or to steal. So a turn costs what has changed in it, however
 * many workers there are.
 *
 * A GPU worker whose device is full rests in a heap of its own, where only CPU tasks disturb it.
 */
#include "scheduler/core/policy/dispatch.h"

#include "proto/messages/ids.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/fair_share.h"
#include "scheduler/core/model/lane_table.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/waiters.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/running.h"
#include "scheduler/core/policy/admission.h"
#include "scheduler/core/policy/balance.h"
#include "scheduler/core/policy/choice.h"
#include "scheduler/core/policy/resting.h"
#include "scheduler/core/policy/steal.h"
#include "scheduler/core/tasks/assign.h"

#include <assert.h>

/* This many thieves may find nothing in one turn. The next try is then left to a timer. */
enum {
    FAILED_THEFT_LIMIT = 4
};

/* That timer's delay doubles, between these bounds, for as long as nothing is stolen. */
#define SHORTEST_STEAL_DELAY MILLISECOND
#define LONGEST_STEAL_DELAY (250 * MILLISECOND)

/* How often clients are charged for the tasks that are still running. */
#define CHARGE_INTERVAL (100 * MILLISECOND)

struct dispatch {
    struct heap awake, resting, resting_cores; /* workers, the least loaded first */
    VEC(struct worker *) set_aside; /* the thieves that have found nothing in this turn */
    struct resting lanes;
    uint64_t charge_at;
    uint64_t steal_at, steal_delay;
};

struct dispatch *dispatch_create(void)
{
    struct dispatch *dispatch = NEW(struct dispatch);
    resting_init(&dispatch->lanes);
    dispatch->steal_at = NEVER;
    return dispatch;
}

void dispatch_destroy(struct dispatch *dispatch)
{
    heap_free(&dispatch->awake);
    heap_free(&dispatch->resting);
    heap_free(&dispatch->resting_cores);
    vec_free(&dispatch->set_aside);
    resting_free(&dispatch->lanes);
    free(dispatch);
}

uint64_t dispatch_deadline(const struct scheduler *scheduler)
{
    return min_u64(scheduler->dispatch->steal_at, scheduler->dispatch->lanes.wake_at);
}

/* ---- The heaps of workers ---- */

static struct heap *heap_for(struct dispatch *dispatch, enum dispatch_state state)
{
    assert(state != DISPATCH_FULL);
    if (state == DISPATCH_RESTING_CORES)
        return &dispatch->resting_cores;
    return state == DISPATCH_AWAKE ? &dispatch->awake : &dispatch->resting;
}

static void unfile_worker(struct scheduler *scheduler, struct worker *worker)
{
    if (worker->dispatch.state == DISPATCH_FULL)
        return;
    heap_remove(heap_for(scheduler->dispatch, worker->dispatch.state), &worker->dispatch.heap_node);
    worker->dispatch.state = DISPATCH_FULL;
}

/* A task that the others have left to this worker may be too large for them all, and must fail. */
void dispatch_forget_worker(struct scheduler *scheduler, struct worker *worker)
{
    unfile_worker(scheduler, worker);
    resting_remove(worker);
    list_each(other, &scheduler->workers->joined, struct worker, entry)
        if (other->dispatch.has_refused)
            worker_wake(scheduler, other);
}

/*
 * Of two workers with equal queues, the one with clearly more free memory comes first, and then
 * the one that holds fewer cores. After that the lower id does, so that light work keeps going to
 * the same worker, whose caches are warm.
 */
static struct heap_entry load_of(const struct worker *worker)
{
    uint64_t eighths_used =
        min_u64(worker_committed_bytes(worker) / (worker->memory_limit / 8 + 1), 64);
    if (worker->aside_count > 0) /* its actors or waiting tasks may want it at any moment */
        eighths_used += 8;
    uint64_t cores_held = min_u64(worker->member.held.cpus, CPU_LIMIT - 1);
    uint64_t use = eighths_used * CPU_LIMIT + cores_held;
    return (struct heap_entry){.key = worker->queued_time,
                               .tiebreak = use * PEER_ID_LIMIT + worker->peer.id};
}

static void file_worker(struct scheduler *scheduler, struct worker *worker,
                        enum dispatch_state state)
{
    if (worker->dispatch.state != state)
        unfile_worker(scheduler, worker);
    worker->dispatch.state = state;
    struct heap_entry load = load_of(worker);
    must(heap_set(heap_for(scheduler->dispatch, state), &worker->dispatch.heap_node, load.key,
                  load.tiebreak));
}

/* Files a worker that has found no task by the room that it has. */
static void file_as_idle(struct scheduler *scheduler, struct worker *worker)
{
    bool has_room = worker->busy_share < WHOLE_SHARE || admission_has_short_queue(worker);
    if (has_room && admission_is_open(worker))
        file_worker(scheduler, worker, DISPATCH_RESTING);
    else if (admission_is_open_to_cpu_tasks(worker))
        file_worker(scheduler, worker, DISPATCH_RESTING_CORES);
    else
        unfile_worker(scheduler, worker);
}

static void set_aside(struct scheduler *scheduler, struct worker *thief)
{
    unfile_worker(scheduler, thief);
    must(vec_push(&scheduler->dispatch->set_aside, thief));
}

/* Files the thieves that were set aside again, unless they have been woken since. */
static void put_back_thieves(struct scheduler *scheduler)
{
    vec_each(thief, &scheduler->dispatch->set_aside)
        if ((*thief)->dispatch.state == DISPATCH_FULL)
            file_as_idle(scheduler, *thief);
    scheduler->dispatch->set_aside.count = 0;
}

/* ---- Feeding workers ---- */

static void wake(struct scheduler *scheduler, struct worker *worker)
{
    if (worker->dispatch.state != DISPATCH_AWAKE)
        resting_remove(worker);
    file_worker(scheduler, worker, DISPATCH_AWAKE);
}

/* Returns the least loaded worker that may find a task, which is then awake; or NULL. */
static struct worker *next_worker(struct scheduler *scheduler)
{
    struct dispatch *dispatch = scheduler->dispatch;
    resting_review(scheduler, &dispatch->lanes);
    struct list *woken = &scheduler->workers->woken;
    while (!list_is_empty(woken))
        wake(scheduler, list_pop(woken, struct worker, woken_entry));

    struct worker *resting = resting_next(&dispatch->lanes, heap_top(&dispatch->awake));
    if (resting) {
        wake(scheduler, resting);
        return resting;
    }
    if (!heap_top(&dispatch->awake) && waiters_wake_next(scheduler))
        wake(scheduler, list_pop(woken, struct worker, woken_entry));
    return heap_first(&dispatch->awake, struct worker, dispatch.heap_node);
}

/* Has a worker that has found nothing wait for new tasks, of the kinds that it has room for. */
static void rest(struct scheduler *scheduler, struct worker *worker)
{
    file_as_idle(scheduler, worker);
    if (worker->dispatch.state == DISPATCH_RESTING)
        resting_add(worker, worker_processor(worker), load_of(worker));
    if (admission_is_open_to_cpu_tasks(worker))
        resting_add(worker, PROCESSOR_CPU, load_of(worker));
}

static void feed_workers(struct scheduler *scheduler)
{
    for (struct worker *worker = next_worker(scheduler); worker; worker = next_worker(scheduler)) {
        steal_recall_if_misjudged(scheduler, worker);
        struct task *task = choice_make(scheduler, worker);
        if (task)
            assign_task(scheduler, task, balance_choose_worker(scheduler, task, worker));
        else
            rest(scheduler, worker);
    }
    put_back_thieves(scheduler);
}

/* A client whose tasks take longer than was expected must not be given one worker after another. */
static void charge_running_tasks(struct scheduler *scheduler)
{
    struct dispatch *dispatch = scheduler->dispatch;
    if (scheduler->now < dispatch->charge_at || !fair_share_is_contested(scheduler->fair_share))
        return;
    dispatch->charge_at = scheduler->now + CHARGE_INTERVAL;
    list_each(worker, &scheduler->workers->joined, struct worker, entry) {
        running_list running = running_on(worker);
        vec_each(each, &running)
            fair_share_top_up(scheduler, attempt_by_id(scheduler, each->attempt->id),
                              scheduler->now - each->since);
        vec_free(&running);
    }
}

/* ---- Stealing ---- */

/* Returns the resting worker that is next to try stealing, or NULL. */
static struct worker *next_thief(const struct scheduler *scheduler)
{
    const struct heap *thieves = &scheduler->dispatch->resting;
    if (!heap_top(thieves) && scheduler->queues->loose_cpu_count > 0)
        thieves = &scheduler->dispatch->resting_cores;
    return heap_first(thieves, struct worker, dispatch.heap_node);
}

/*
 * Lets resting workers try to steal, until one is assigned a task. It returns false if none is.
 * Each thief that neither finds a task nor recalls any uses up one of `*tries`.
 */
static bool steal_one_task(struct scheduler *scheduler, size_t *tries)
{
    while (*tries > 0 && !list_is_empty(&scheduler->workers->victims)) {
        struct worker *thief = next_thief(scheduler);
        if (!thief)
            break;
        struct task *task = steal_find_queued(scheduler, thief);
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
    if (list_is_empty(&scheduler->workers->victims) || !next_thief(scheduler)) {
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
        tries += scheduler->workers->count;

    lane_table_trim(scheduler);
    charge_running_tasks(scheduler);
    feed_workers(scheduler);
    bool has_stolen = false;
    while (steal_one_task(scheduler, &tries)) {
        has_stolen = true;
        feed_workers(scheduler);
    }
    put_back_thieves(scheduler);
    plan_next_theft(scheduler, has_stolen);
}
