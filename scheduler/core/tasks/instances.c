/*
 * A call runs at most once, and yet the journal is not told of each call before it is sent. It is
 * enough that it knows the instance's worker. If that worker survives a restart of the scheduler,
 * it reports every call that it has had. If it does not, any open call may have run.
 */
#include "scheduler/core/tasks/instances.h"

#include "scheduler/core/graph/failing.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/tasks/attempts.h"
#include "scheduler/core/tasks/blame.h"
#include "scheduler/core/tasks/completion.h"

#define CALL_LOST "its actor's worker was lost, so the call may have run"

/* ---- Construction ---- */

void instances_note_constructed(struct scheduler *scheduler, struct task *life)
{
    RECORD(scheduler, constructed, .life = life->id);
    life->instance->is_constructed = true;
    if (life->retries_left == 0)
        completion_drop_inputs(scheduler, life);
}

void instances_on_settled(struct scheduler *scheduler, struct attempt *attempt)
{
    struct task *life = attempt->task;
    attempts_stand_aside(scheduler, attempt, /* is_settled */ true);
    if (!life->instance->is_constructed)
        instances_note_constructed(scheduler, life);

    struct actor *actor = life->instance->actor;
    actor_offer(scheduler, actor);
    if (actor && actor->handle->state != TASK_ENDED)
        completion_succeed(scheduler, actor->handle);
}

/* ---- Taking calls again ---- */

void instances_on_recalled(struct scheduler *scheduler, const struct worker *worker,
                           const struct msg_recall_calls *answer)
{
    struct instance *instance = instance_by_id(scheduler, answer->life);
    if (instance && instance->life->attempt && instance->life->attempt->worker == worker) {
        instance->is_recalling = false;
        actor_offer(scheduler, instance->actor);
    }
}

static bool is_live_actor(const struct attempt *attempt)
{
    return attempt->task && attempt_is_life(attempt) && attempt->is_settled;
}

void instances_on_worker_back(struct scheduler *scheduler, const struct worker *worker)
{
    list_each(attempt, &worker->aside, struct attempt, entry)
        if (is_live_actor(attempt))
            actor_offer(scheduler, attempt->task->instance->actor);
}

/* ---- Losses ---- */

static void stop_actor(struct scheduler *scheduler, struct attempt *life, const char *how)
{
    const struct actor *actor = life->task->instance->actor;
    struct error cause;
    error_set(&cause, TREADLE_LOST, "the %s's worker was %s",
              actor && actor->is_generator ? "generator" : "actor", how);
    blame_running(scheduler, life, &cause);
}

void instances_on_worker_lost(struct scheduler *scheduler, struct worker *worker)
{
    list_each(attempt, &worker->aside, struct attempt, entry)
        if (is_live_actor(attempt))
            stop_actor(scheduler, attempt, "lost");
    list_each(attempt, &worker->aside, struct attempt, entry)
        if (attempt->task && attempt_is_call(attempt))
            fail_task(scheduler, attempt->task, worker, TREADLE_LOST, CALL_LOST);
}

bool instances_must_leave(const struct attempt *life)
{
    const struct worker *worker = life->worker;
    return worker->availability.is_draining &&
           (life->task->retries_left > 0 || worker->evacuation.is_stopping);
}

void instances_evacuate(struct scheduler *scheduler, struct worker *worker)
{
    list_each(attempt, &worker->aside, struct attempt, entry)
        if (is_live_actor(attempt) && instances_must_leave(attempt) &&
            attempt->task->instance->call_count == 0)
            stop_actor(scheduler, attempt, worker->evacuation.is_stopping ? "stopped" : "drained");
}

static void fail_unsent_calls(struct scheduler *scheduler, const struct actor *actor)
{
    map_each(caller, &actor->callers, struct caller)
        list_each(call, &caller->calls, struct call, entry)
            fail_task(scheduler, call->task, NULL, TREADLE_LOST, CALL_LOST);
}

void instances_resume(struct scheduler *scheduler, struct task *life)
{
    struct instance *instance = life->instance;
    bool is_worker_lost = life->sent_to && !worker_by_id(scheduler, life->sent_to);
    if (!is_worker_lost && !instance->is_constructed)
        return;
    if (is_worker_lost && instance->actor)
        fail_unsent_calls(scheduler, instance->actor);

    instance->is_constructed = false;
    life->sent_to = 0;
    if (life->group) {
        life->group->is_broken = life->group->has_lost_state = true;
        group_review_soon(scheduler, life->group);
    } else if (life->retries_left > 0) {
        life->retries_left--;
    } else {
        fail_task(scheduler, life, NULL, TREADLE_LOST,
                  "the actor was lost while the scheduler restarted");
    }
    journal_log_progress(scheduler, life);
}
