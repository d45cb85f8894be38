/*
 * Calls that have not started are returned in order, and before the life is reported. The scheduler
 * can then send them to the actor's next instance.
 */
#include "worker/core/attempts/actors.h"

#include "worker/core/attempts/ending.h"
#include "worker/core/attempts/home.h"
#include "worker/core/attempts/launch.h"
#include "worker/core/attempts/pipeline.h"
#include "worker/core/executors/lane.h"
#include "worker/core/executors/lifecycle.h"

void actors_on_constructed(struct pipeline *pipeline, struct attempt *life,
                           struct executor *executor)
{
    struct actor *actor = NEW(struct actor);
    *actor = (struct actor){.life = life, .executor = executor};
    list_init(&actor->held);
    list_init(&actor->suspended);
    list_init(&actor->resumable);
    must(map_put(&pipeline->actors.by_life, life->life, actor));
    pipeline->executors->kept_share += life->terms.kept_share;
    executor->life = life->life;
    executor_index_update(executor);
}

static void remove_actor(struct pipeline *pipeline, struct actor *actor, const struct error *cause)
{
    struct attempt *life = actor->life;
    struct attempt_end end = {.failure = cause, .oom_peak = actor->executor->oom_peak};
    map_remove(&pipeline->actors.by_life, life->life);
    pipeline->executors->kept_share -= life->terms.kept_share;
    free(actor);
    ending_conclude(pipeline, life, &end);
}

/* ---- Calls that have not started ---- */

static void return_call(struct pipeline *pipeline, struct attempt *call)
{
    ending_conclude(pipeline, call, &(struct attempt_end){.is_returned = true});
}

void actors_accept_call(struct pipeline *pipeline, struct attempt *call)
{
    struct actor *actor = calls_find_actor(pipeline, call);
    if (!actor || actor->life->is_revoked) {
        return_call(pipeline, call);
        return;
    }
    list_move_back(&actor->held, &call->entry);
    calls_feed(pipeline, actor);
}

/* The end of each call lets the next one enter, if the actor has room. */
static void return_unlaunched_calls(struct pipeline *pipeline, struct actor *actor)
{
    while (actor->entering || !list_is_empty(&actor->held))
        return_call(pipeline, actor->entering ? actor->entering
                                              : list_first(&actor->held, struct attempt, entry));
}

void actors_recall_calls(struct pipeline *pipeline, uint64_t life)
{
    struct actor *actor = map_get(&pipeline->actors.by_life, life);
    if (actor)
        return_unlaunched_calls(pipeline, actor);
    SEND_TO_SCHEDULER(pipeline->context, recall_calls, .life = life);
}

/* They are taken from the back, so that the executor cannot skip one call and run the next. */
static void return_unstarted_launches(struct pipeline *pipeline, const struct executor *executor)
{
    const struct lane *lane = executor->lanes[0];
    for (uint64_t launch = lane->last_issued; launch > lane->last_finished; launch--) {
        struct attempt *call = lanes_find(executor, launch);
        if (!call || call->has_started)
            continue;
        if (!lane_take_back(call))
            return;
        return_call(pipeline, call);
    }
}

void actors_stop(struct pipeline *pipeline, struct actor *actor)
{
    struct executor *executor = actor->executor;
    return_unlaunched_calls(pipeline, actor);
    return_unstarted_launches(pipeline, executor);
    if (executor->state != EXECUTOR_RUNNING)
        return;
    bool is_reusable = actor->is_exhausted && is_python(&executor->runtime) && !executor->is_spent;
    if (!is_reusable || executor->in_flight > 0) {
        lifecycle_retire(pipeline->executors, executor);
        return;
    }
    executor->life = 0;
    executor_index_update(executor);
    remove_actor(pipeline, actor, NULL);
}

/* ---- Calls that go on in the background ---- */

void actors_suspend_call(struct pipeline *pipeline, struct attempt *call)
{
    struct actor *actor = calls_find_actor(pipeline, call);
    ending_undo_run(pipeline, call);
    if (!call->has_moved_inputs) /* the executor has copied them, or retains them */
        home_unpin_inputs(pipeline->memory, call);
    call->has_moved_inputs = true;
    call->is_suspended = true;
    call->function = actor->life->function; /* its own may be forgotten before it is resumed */
    actor->suspended_count++;
    list_push_back(call->is_resumable ? &actor->resumable : &actor->suspended, &call->entry);
}

void actors_on_launch_ended(struct pipeline *pipeline, struct actor *actor)
{
    struct executor *executor = actor->executor;
    while (!list_is_empty(&actor->resumable) && executor->state == EXECUTOR_RUNNING &&
           executor->in_flight < LAUNCH_WINDOW / 2) {
        actor->suspended_count--;
        launch_issue(pipeline, executor->lanes[0],
                     list_first(&actor->resumable, struct attempt, entry));
    }
    calls_feed(pipeline, actor);
}

/* Another thread sends this, so it may come before the report that the call is suspended. */
bool actors_on_resumable(struct pipeline *pipeline, const struct executor *executor,
                         const struct msg_resumable *resumable, struct error *err)
{
    struct attempt *call = attempt_table_get(pipeline->attempts, resumable->attempt);
    if (!call) /* it has failed before it could be suspended */
        return true;
    if (!attempt_is_call(call) || call->life != executor->life || call->is_resumable)
        return fail(err, TREADLE_PROTOCOL, "it cannot resume the attempt %lu", resumable->attempt);
    call->is_resumable = true;
    if (call->is_suspended) {
        struct actor *actor = calls_find_actor(pipeline, call);
        list_move_back(&actor->resumable, &call->entry);
        actors_on_launch_ended(pipeline, actor);
    }
    return true;
}

/* ---- The end ---- */

void actors_end_orphan(struct pipeline *pipeline, struct attempt *call, const struct error *cause)
{
    const struct actor *actor = calls_find_actor(pipeline, call);
    call->has_started |= call->was_interrupted;
    struct error why = *cause;
    if (actor->life->is_revoked)
        why.status = TREADLE_CANCELLED;
    if (call->has_started)
        ending_conclude(
            pipeline, call,
            &(struct attempt_end){.failure = &why, .oom_peak = actor->executor->oom_peak});
    else
        return_call(pipeline, call);
}

void actors_on_executor_exited(struct pipeline *pipeline, struct actor *actor,
                               const struct error *cause)
{
    list_append_all(&actor->suspended, &actor->resumable);
    list_each(call, &actor->suspended, struct attempt, entry)
        actors_end_orphan(pipeline, call, cause);
    return_unlaunched_calls(pipeline, actor);
    struct error death;
    error_set(&death, cause->status, "the actor has died: %s", cause->message);
    remove_actor(pipeline, actor, &death);
}
