/* A lane is a ring of attempts. Each change to it also updates the totals of its executor. */
#include "worker/core/executors/lane.h"

#include <assert.h>

static struct lane *create_lane(struct executor *executor, uint64_t index)
{
    struct lane *lane = NEW(struct lane);
    lane->executor = executor;
    lane->last_issued = index << LANE_SHIFT;
    lane->last_finished = lane->last_issued;
    return lane;
}

struct lane *lane_open_idle(struct executor *executor)
{
    for (size_t i = 0; i < LANE_COUNT; i++) {
        if (!executor->lanes[i])
            executor->lanes[i] = create_lane(executor, i);
        if (lane_in_flight(executor->lanes[i]) == 0)
            return executor->lanes[i];
    }
    return NULL;
}

void lanes_free(struct executor *executor)
{
    assert(executor->in_flight == 0);
    for (size_t i = 0; i < LANE_COUNT; i++) {
        free(executor->lanes[i]);
        executor->lanes[i] = NULL;
    }
}

static void add_share(struct executors *executors, struct lane *lane)
{
    executors->busy_share += lane->share;
    if (lane->share == WHOLE_SHARE)
        executors->whole_lane = lane;
}

static void remove_share(struct executors *executors, const struct lane *lane)
{
    assert(executors->busy_share >= lane->share);
    executors->busy_share -= lane->share;
    if (executors->whole_lane == lane)
        executors->whole_lane = NULL;
}

static void set_share(struct executors *executors, struct lane *lane, uint64_t share)
{
    if (!lane->executor->is_waiting)
        remove_share(executors, lane);
    lane->share = share;
    if (!lane->executor->is_waiting)
        add_share(executors, lane);
}

void lanes_set_waiting(struct executors *executors, struct executor *executor, bool is_waiting)
{
    if (executor->is_waiting == is_waiting)
        return;
    for (size_t i = 0; i < LANE_COUNT && executor->lanes[i]; i++) {
        if (is_waiting)
            remove_share(executors, executor->lanes[i]);
        else
            add_share(executors, executor->lanes[i]);
    }
    executor->is_waiting = is_waiting;
    executor->has_lone_launch = !executor->life; /* it may well wait again */
    executor_index_update(executor);
}

void lane_push(struct executors *executors, struct lane *lane, struct attempt *attempt)
{
    struct executor *executor = lane->executor;
    assert(attempt->state == ATTEMPT_ADMITTED && !attempt->lane);
    assert(!attempt->is_revoked || attempt->is_suspended);
    assert(executor->state == EXECUTOR_RUNNING && !executor->has_lone_launch);
    assert(lane_in_flight(lane) < LAUNCH_WINDOW);

    attempt->lane = lane;
    attempt->launch = ++lane->last_issued;
    lane->attempts[attempt->launch % LAUNCH_WINDOW] = attempt;
    set_share(executors, lane, max_u64(lane->share, attempt->share));

    if (executor->in_flight++ == 0 && executor->has_predecessor)
        executor_review_predecessors(executors, executor);
    if (!lane_runs_on_stream(executors, attempt))
        executor->has_cpu_launch = true;
    if (attempt_runs_alone(attempt))
        executor->has_lone_launch = true;
    executor->first_launch_at = min_u64(executor->first_launch_at, executors->context->now);
    executor_index_update(executor);
}

struct attempt *lane_pop(struct executors *executors, struct lane *lane)
{
    struct executor *executor = lane->executor;
    assert(lane_in_flight(lane) > 0 && executor->in_flight >= lane_in_flight(lane));

    struct attempt *attempt = lane_oldest_attempt(lane);
    lane->last_finished++;
    if (lane_in_flight(lane) == 0)
        set_share(executors, lane, 0);

    executor->in_flight--;
    executor->idle_since = executors->context->now;
    executor->trim.is_needed = executor_may_hold_device_memory(executor);
    if (executor->in_flight == 0) {
        executor->has_cpu_launch = false;
        executor->has_lone_launch = false;
    }
    executor_index_update(executor);
    if (!attempt)
        return NULL;

    assert(attempt->lane == lane && attempt->launch == lane->last_finished);
    attempt->lane = NULL;
    if (attempt->is_revoked && !attempt_is_call(attempt)) {
        assert(executor->revoked_count > 0);
        executor->revoked_count--;
    }
    return attempt;
}

bool lane_take_back(struct attempt *attempt)
{
    struct lane *lane = attempt->lane;
    assert(lane && lanes_find(lane->executor, attempt->launch) == attempt);
    if (!claim_launch(lane->executor->claims, attempt->launch, BY_WORKER))
        return false;
    lane->attempts[attempt->launch % LAUNCH_WINDOW] = NULL;
    attempt->lane = NULL;
    return true;
}

void lane_note_revoked(const struct attempt *attempt)
{
    struct executor *executor = attempt->lane->executor;
    assert(attempt->is_revoked);
    if (attempt_is_call(attempt)) /* stopping it would take its actor too */
        return;
    executor->revoked_count++;
    executor_review_soon(executor);
}

struct attempt *lanes_find(const struct executor *executor, uint64_t launch)
{
    uint64_t index = lane_of_launch(launch);
    if (index >= LANE_COUNT)
        return NULL;
    const struct lane *lane = executor->lanes[index];
    if (!lane || launch <= lane->last_finished || launch > lane->last_issued)
        return NULL;
    return lane->attempts[launch % LAUNCH_WINDOW];
}

struct attempt *lanes_find_reported(const struct executor *executor, uint64_t launch,
                                    struct error *err)
{
    struct attempt *attempt = lanes_find(executor, launch);
    if (!attempt)
        error_set(err, TREADLE_PROTOCOL, "it has no launch %lu", launch);
    return attempt;
}
