/* Calls are launched well ahead of the one that is running, unless that would pin their inputs. */
#include "worker/core/attempts/calls.h"

#include "worker/core/attempts/pipeline.h"
#include "worker/core/executors/lane.h"

struct actor *calls_find_actor(const struct pipeline *pipeline, const struct attempt *attempt)
{
    return map_get(&pipeline->actors.by_life, attempt->life);
}

static bool has_room_for(const struct actor *actor, const struct attempt *call)
{
    size_t in_flight = actor->executor->in_flight;
    uint64_t concurrency = actor->life->terms.concurrency;
    if (actor->executor->state != EXECUTOR_RUNNING || in_flight >= LAUNCH_WINDOW / 2)
        return false;
    if (concurrency > 1)
        return in_flight + actor->suspended_count < concurrency;
    return in_flight < 2 || !admission_needs_room(call);
}

void calls_feed(struct pipeline *pipeline, struct actor *actor)
{
    struct attempt *call = actor ? list_first(&actor->held, struct attempt, entry) : NULL;
    if (!call || actor->entering || !has_room_for(actor, call))
        return;
    if (headroom_is_reclaiming(&pipeline->headroom)) {
        pipeline->actors.has_paused_calls = true;
        return;
    }
    actor->entering = call;
    attempt_table_wake(pipeline->attempts, call);
}

void calls_feed_paused(struct pipeline *pipeline)
{
    struct actors *actors = &pipeline->actors;
    if (!actors->has_paused_calls || headroom_is_reclaiming(&pipeline->headroom))
        return;
    actors->has_paused_calls = false;
    map_each(actor, &actors->by_life, struct actor)
        calls_feed(pipeline, actor);
}

void calls_on_left_pipeline(struct pipeline *pipeline, struct attempt *call)
{
    struct actor *actor = calls_find_actor(pipeline, call);
    if (actor && actor->entering == call)
        actor->entering = NULL;
    calls_feed(pipeline, actor);
}

bool calls_are_running(const struct pipeline *pipeline)
{
    map_each(actor, &pipeline->actors.by_life, struct actor)
        if (actor->executor->in_flight > 0 && !actor->executor->is_waiting)
            return true;
    return false;
}

static bool awaits_lease(const struct executor *executor)
{
    return !list_is_empty(&executor->lease.request.entry);
}

bool calls_lack_memory(const struct pipeline *pipeline)
{
    map_each(actor, &pipeline->actors.by_life, struct actor)
        if (awaits_lease(actor->executor))
            return true;
    return false;
}

bool calls_may_free_memory(const struct pipeline *pipeline)
{
    map_each(actor, &pipeline->actors.by_life, struct actor) {
        const struct executor *executor = actor->executor;
        if (executor->in_flight == 0 || executor->is_waiting || awaits_lease(executor))
            continue;
        const struct attempt *call = lane_oldest_attempt(executor->lanes[0]);
        if (call && (call->blocks.count > 0 || admission_needs_room(call)))
            return true;
    }
    return false;
}
