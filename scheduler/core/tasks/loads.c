/*
 * A CPU task on a GPU worker adds nothing to the load of the device. An attempt that stands aside
 * adds nothing to the load at all, and what it still holds is counted as *kept*.
 */
#include "scheduler/core/tasks/loads.h"

#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/scheduler.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/model/waiters.h"
#include "scheduler/core/model/worker.h"

#include <assert.h>

/* ---- Attempts that take their turn ---- */

static void add_turn(const struct scheduler *scheduler, struct attempt *attempt)
{
    struct worker *worker = attempt->worker;
    if (attempt->is_cpu_task) {
        worker->cpu_attempt_count++;
        worker->cpu_promised_bytes += attempt->expected_growth;
    } else {
        if (worker_device_attempt_count(worker) == 0)
            worker->last_progress = scheduler->now;
        worker->queued_time += attempt->expected_time;
        worker->promised_bytes += attempt->expected_growth;
        if (attempt->can_start)
            worker->busy_share += attempt->share;
    }
    worker->attempt_count++;
    worker->rank_count += attempt->is_rank;
    list_push_back(&worker->attempts, &attempt->entry);
    if (!host_amounts_are_zero(attempt->held))
        list_push_back(&worker->host->holders, &attempt->holder_entry);
}

static void remove_turn(struct scheduler *scheduler, struct attempt *attempt)
{
    struct worker *worker = attempt->worker;
    assert(worker->attempt_count > 0);
    worker->attempt_count--;
    worker->rank_count -= attempt->is_rank;
    list_remove(&attempt->holder_entry);
    if (attempt->is_cpu_task) {
        assert(worker->cpu_promised_bytes >= attempt->expected_growth);
        worker->cpu_attempt_count--;
        worker->cpu_promised_bytes -= attempt->expected_growth;
        return;
    }
    assert(worker->queued_time >= attempt->expected_time);
    assert(worker->promised_bytes >= attempt->expected_growth);
    worker->queued_time -= attempt->expected_time;
    worker->promised_bytes -= attempt->expected_growth;
    if (attempt->can_start)
        worker->busy_share -= attempt->share;
    if (worker_device_attempt_count(worker) == 0)
        waiters_wake_for_gpus(scheduler, worker);
}

/* ---- Attempts that stand aside ---- */

static void count_aside(struct scheduler *scheduler, const struct attempt *attempt, bool is_added)
{
    struct worker *worker = attempt->worker;
    int change = is_added ? 1 : -1;
    worker->aside_count += change;
    if (attempt_is_waiting(attempt)) {
        worker->waiter_count += change;
        scheduler->groups->waiting_rank_count += attempt->is_rank ? change : 0;
    }
    host_set_kept(worker->host, &worker->member, attempt->held, is_added);
    if (attempt->task_class)
        resources_set_kept(&worker->resources, &attempt->task_class->needs.resources, is_added);
}

/* ---- Actors ---- */

static void add_to_actor(const struct scheduler *scheduler, const struct attempt *attempt)
{
    if (attempt_is_life(attempt)) {
        attempt->worker->life_count++;
        attempt->worker->kept_share += attempt_kept_share(attempt);
        return;
    }
    struct instance *instance = instance_by_id(scheduler, attempt->life);
    if (instance) {
        if (instance->call_count++ == 0)
            instance->progress_at = scheduler->now;
        instance->queued_time += attempt->expected_time;
    }
}

static void remove_from_actor(struct scheduler *scheduler, const struct attempt *attempt)
{
    if (attempt_is_life(attempt)) {
        attempt->worker->life_count--;
        attempt->worker->kept_share -= attempt_kept_share(attempt);
        waiters_wake_for_gpus(scheduler, attempt->worker);
        return;
    }
    struct instance *instance = instance_by_id(scheduler, attempt->life);
    if (!instance)
        return;
    instance->queued_time -= attempt->expected_time;
    instance->progress_at = scheduler->now;
    if (--instance->call_count == 0)
        instance->awaits_returns = false;
    actor_offer(scheduler, instance->actor);
}

/* ---- Either ---- */

void loads_add(struct scheduler *scheduler, struct attempt *attempt)
{
    struct worker *worker = attempt->worker;
    if (attempt->is_aside) {
        list_push_back(&worker->aside, &attempt->entry);
        count_aside(scheduler, attempt, true);
    } else {
        add_turn(scheduler, attempt);
    }
    if (attempt->life)
        add_to_actor(scheduler, attempt);
    if (!host_amounts_are_zero(attempt->held))
        host_take(worker->host, &worker->member, attempt->held);
    if (attempt->task_class)
        resources_take(&worker->resources, &attempt->task_class->needs.resources);
    else if (!attempt->is_aside)
        worker->classless_count++;
    worker_wake(scheduler, worker);
}

void loads_remove(struct scheduler *scheduler, struct attempt *attempt)
{
    struct worker *worker = attempt->worker;
    list_remove(&attempt->entry);
    if (attempt->is_aside)
        count_aside(scheduler, attempt, false);
    else
        remove_turn(scheduler, attempt);
    if (attempt->life)
        remove_from_actor(scheduler, attempt);
    if (!host_amounts_are_zero(attempt->held)) {
        host_give_back(worker->host, &worker->member, attempt->held);
        waiters_notify(scheduler, worker->host);
    }
    if (attempt->task_class)
        resources_give_back(&worker->resources, &attempt->task_class->needs.resources);
    else if (!attempt->is_aside)
        worker->classless_count--;
    worker_wake(scheduler, worker); /* it may have room for another task */
}
