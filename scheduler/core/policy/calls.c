/*
 * An instance is sent enough calls to cover a round trip, and no more. The rest wait here, where
 * they can still go to another instance, and where the loss of a worker does not put them in doubt.
 */
#include "scheduler/core/policy/calls.h"

#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/tasks/assign.h"
#include "scheduler/core/tasks/instances.h"

/* The most calls that an instance is sent beyond those that it can have under way. */
enum {
    SEND_AHEAD_LIMIT = 256
};

/* An instance that runs several calls at once may need further ones before any of them can end. */
static bool takes_calls(const struct instance *instance)
{
    const struct attempt *life = instance->life->attempt;
    if (!life || !life->is_settled || worker_is_away(life->worker))
        return false;
    if (instance->is_recalling || instance->awaits_returns)
        return false;
    bool is_winding_down = instance->actor->concurrency == 1 || instance->call_count == 0;
    return !(is_winding_down && instances_must_leave(life));
}

/* Whether a call may wait on the instance's worker, behind those that are under way. */
static bool may_send_ahead(const struct scheduler *scheduler, const struct instance *instance,
                           const struct task *task)
{
    uint64_t concurrency = instance->actor->concurrency;
    bool has_inputs_to_fetch = task->footprint > task->memory;
    if (has_inputs_to_fetch && instance->call_count == concurrency)
        return true;
    bool is_overdue = scheduler->now - instance->progress_at > 4 * QUEUE_TIME;
    return instance->queued_time < QUEUE_TIME && !is_overdue &&
           instance->call_count < concurrency + SEND_AHEAD_LIMIT;
}

static bool is_better(const struct scheduler *scheduler, const struct task *task,
                      const struct instance *a, const struct instance *b)
{
    if (a->call_count != b->call_count)
        return a->call_count < b->call_count;
    return estimate_fetch_time(scheduler, task, a->life->attempt->worker) <
           estimate_fetch_time(scheduler, task, b->life->attempt->worker);
}

/* Returns the least busy instance that has room, or NULL. */
static const struct instance *choose_instance(const struct scheduler *scheduler,
                                              const struct actor *actor, const struct task *task)
{
    const struct instance *best = NULL;
    bool is_any_coming = false; /* which may well be free before any of the others */
    list_each(instance, &actor->instances, struct instance, entry) {
        is_any_coming |= !instance->is_constructed && instance->life->state >= TASK_QUEUED;
        bool has_room =
            instance->call_count < actor->concurrency || may_send_ahead(scheduler, instance, task);
        if (has_room && takes_calls(instance) &&
            (!best || is_better(scheduler, task, instance, best)))
            best = instance;
    }
    return best && best->call_count >= actor->concurrency && is_any_coming ? NULL : best;
}

static void send_calls(struct scheduler *scheduler, struct actor *actor)
{
    while (!list_is_empty(&actor->ready_callers)) {
        struct caller *caller = list_first(&actor->ready_callers, struct caller, ready_entry);
        struct task *task = list_first(&caller->calls, struct call, entry)->task;
        if (task->state == TASK_ENDED || task->missing_count > 0) { /* it is offered again later */
            list_remove(&caller->ready_entry);
            continue;
        }
        const struct instance *instance = choose_instance(scheduler, actor, task);
        if (!instance)
            return;
        assign_call(scheduler, task, instance);
    }
}

void calls_run(struct scheduler *scheduler)
{
    struct list *offers = &scheduler->actors->offers;
    while (!list_is_empty(offers)) {
        struct actor *actor = list_first(offers, struct actor, offer_entry);
        send_calls(scheduler, actor);
        list_remove(&actor->offer_entry);
    }
}
