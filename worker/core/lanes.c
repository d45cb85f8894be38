/*
 * A lane that has launches takes the largest of their shares of the worker, and the lanes together
 * take at most all of it. CUDA functions share an executor, on a stream each. A CPU function keeps
 * its executor's one thread busy, so each of those that runs at once needs its own, as does
 * each command.
 */
#include "worker/core/internal.h"

static bool runs_on_stream(const struct worker_core *core, const struct duty *duty)
{
    return core->options.is_gpu && !duty->is_command && duty->function->definition.message.has_cuda;
}

static bool accepts(const struct executor *executor, const struct duty *duty)
{
    return executor->state == EXECUTOR_RUNNING && executor_suits(executor, duty->function) &&
           (executor->in_flight == 0 || !(runs_alone(duty) || executor->has_loner));
}

/* NULL if they all have launches. */
static struct lane *idle_lane_of(struct executor *executor)
{
    for (uint64_t index = 0; index < LANE_COUNT; index++) {
        struct lane *lane = executor->lanes[index];
        if (!lane) {
            lane = executor->lanes[index] = NEW(struct lane);
            lane->executor = executor;
            lane->last_issued = lane->last_finished = index << LANE_SHIFT;
        }
        if (in_flight(lane) == 0)
            return lane;
    }
    return NULL;
}

static struct lane *idle_lane(struct worker_core *core, const struct duty *duty)
{
    list_each(executor, &core->executors, struct executor, entry) {
        bool can_share = runs_on_stream(core, duty) && !executor->is_exclusive;
        if (accepts(executor, duty) && (executor->in_flight == 0 || can_share))
            return idle_lane_of(executor);
    }
    executor_wanted(core, duty->function);
    return NULL;
}

/* The one that takes all of the worker, if any does. */
static struct lane *whole_lane(const struct worker_core *core)
{
    list_each(executor, &core->executors, struct executor, entry)
        for (size_t i = 0; i < LANE_COUNT && executor->lanes[i]; i++)
            if (executor->lanes[i]->share == WHOLE_SHARE)
                return executor->lanes[i];
    return NULL;
}

/* A duty with a smaller share does not queue behind a stranger: another lane may be free sooner. */
struct lane *lane_for(struct worker_core *core, const struct duty *duty, struct lane *producers)
{
    if (duty->is_command && !make_way_for_command(core))
        return NULL;
    if (!producers && core->busy_share + duty->share <= WHOLE_SHARE)
        return idle_lane(core, duty);
    struct lane *lane = producers                    ? producers
                        : duty->share == WHOLE_SHARE ? whole_lane(core)
                                                     : NULL;
    return lane && accepts(lane->executor, duty) && in_flight(lane) < LAUNCH_WINDOW &&
                   core->busy_share - lane->share + duty->share <= WHOLE_SHARE
               ? lane
               : NULL;
}

static void set_share(struct worker_core *core, struct lane *lane, uint64_t share)
{
    core->busy_share += share - lane->share;
    lane->share = share;
}

void lane_push(struct worker_core *core, struct lane *lane, struct duty *duty)
{
    struct executor *executor = lane->executor;
    duty->lane = lane;
    duty->launch = ++lane->last_issued;
    lane->launches[duty->launch % LAUNCH_WINDOW] = duty;
    set_share(core, lane, max_u64(lane->share, duty->share));
    executor->in_flight++;
    executor->is_exclusive |= !runs_on_stream(core, duty);
    executor->has_loner |= runs_alone(duty);
}

struct duty *lane_pop(struct worker_core *core, struct lane *lane)
{
    struct executor *executor = lane->executor;
    struct duty *duty = lane->launches[++lane->last_finished % LAUNCH_WINDOW];
    if (in_flight(lane) == 0)
        set_share(core, lane, 0);
    if (core->busy_share == 0)
        core->unpark_at = 0;
    if (--executor->in_flight == 0)
        executor->is_exclusive = executor->has_loner = false;
    executor->idle_since = core->now;
    if (duty) {
        executor->revoked_count -= duty->is_revoked;
        duty->lane = NULL;
    }
    return duty;
}

struct duty *duty_with_launch(const struct executor *executor, uint64_t launch)
{
    const struct lane *lane =
        lane_of_launch(launch) < LANE_COUNT ? executor->lanes[lane_of_launch(launch)] : NULL;
    return lane && launch > lane->last_finished && launch <= lane->last_issued
               ? lane->launches[launch % LAUNCH_WINDOW]
               : NULL;
}
