/*
 * A worker that found a lane empty *waits* there. When tasks come, the waiting members are asked in
 * turn, for only as long as the lane has any.
 *
 * A worker that took none of a lane's tasks is a *refuser*. It is woken when what it lacked comes
 * free. But a new task may need less, and one that has gone may have hidden others, so it is also
 * woken when the lane changes. That seldom helps, and so is rationed.
 */
#include "scheduler/core/policy/resting.h"

#include "scheduler/core/model/lane_table.h"
#include "scheduler/core/model/worker.h"

enum {
    FEW_REFUSERS = 8, /* so many are all woken for every new task */
    OFFER_SAMPLE = 4, /* how many lanes are compared to find the least loaded worker */
};

/* Otherwise a lane's refusers are woken at most this often. */
#define WAKE_INTERVAL (50 * MILLISECOND)

void resting_init(struct resting *resting)
{
    list_init(&resting->offers);
    list_init(&resting->delayed);
    resting->wake_at = NEVER;
}

void resting_free(struct resting *resting)
{
    list_each(lane, &resting->offers, struct lane, offer_entry)
        list_remove(&lane->offer_entry);
    list_each(lane, &resting->delayed, struct lane, delay_entry)
        list_remove(&lane->delay_entry);
}

/* ---- Members ---- */

void resting_add(struct worker *worker, enum processor processor, struct heap_entry load)
{
    list_each(member, &worker->lanes, struct lane_member, worker_entry) {
        struct lane *lane = member->lane;
        if (lane->worker || lane->sort.processor != processor) /* its own lanes wake it */
            continue;
        if (lane_is_empty(lane)) {
            must(heap_set(&lane->waiting, &member->heap_node, load.key, load.tiebreak));
        } else {
            list_push_back(&lane->refusers, &member->refuser_entry);
            lane->refuser_count++;
        }
    }
}

void resting_remove(struct worker *worker)
{
    list_each(member, &worker->lanes, struct lane_member, worker_entry) {
        if (list_is_empty(&member->refuser_entry)) {
            heap_remove(&member->lane->waiting, &member->heap_node);
        } else {
            list_remove(&member->refuser_entry);
            member->lane->refuser_count--;
        }
    }
}

/* ---- Refusers ---- */

static void wake_refusers(struct scheduler *scheduler, struct lane *lane)
{
    list_each(member, &lane->refusers, struct lane_member, refuser_entry)
        worker_wake(scheduler, member->worker);
    list_remove(&lane->delay_entry);
    lane->may_wake_at = scheduler->now + WAKE_INTERVAL;
}

static void wake_refusers_soon(struct scheduler *scheduler, struct resting *resting,
                               struct lane *lane)
{
    bool is_cheap = lane->has_new_task && lane->refuser_count <= FEW_REFUSERS;
    if (is_cheap || scheduler->now >= lane->may_wake_at) {
        wake_refusers(scheduler, lane);
        return;
    }
    list_move_back(&resting->delayed, &lane->delay_entry);
    resting->wake_at = min_u64(resting->wake_at, scheduler->now + WAKE_INTERVAL);
}

void resting_review(struct scheduler *scheduler, struct resting *resting)
{
    struct list *changed = &scheduler->lanes->changed;
    while (!list_is_empty(changed)) {
        struct lane *lane = list_pop(changed, struct lane, changed_entry);
        if (lane->refuser_count > 0)
            wake_refusers_soon(scheduler, resting, lane);
        if (list_is_empty(&lane->offer_entry))
            list_push_back(&resting->offers, &lane->offer_entry);
        lane->has_new_task = false;
    }

    if (scheduler->now < resting->wake_at)
        return;
    list_each(lane, &resting->delayed, struct lane, delay_entry)
        wake_refusers(scheduler, lane);
    resting->wake_at = NEVER;
}

/* ---- Waiting members ---- */

struct worker *resting_next(struct resting *resting, const struct heap_entry *rival)
{
    const struct heap_entry *best = rival;
    size_t compared = 0;
    list_each(lane, &resting->offers, struct lane, offer_entry) {
        const struct heap_entry *first = heap_top(&lane->waiting);
        if (!first || lane_is_empty(lane)) {
            list_remove(&lane->offer_entry);
            continue;
        }
        if (!best || heap_precedes(first, best))
            best = first;
        if (++compared == OFFER_SAMPLE)
            break;
    }
    return best == rival ? NULL : CONTAINER_OF(best->node, struct lane_member, heap_node)->worker;
}
