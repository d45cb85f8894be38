/*
 * A busy lane takes the largest of its launches' shares of the worker, and all lanes together take
 * at most the whole worker. CUDA functions share an executor, on a stream each. A CPU function or
 * a command keeps its executor's one thread busy, so each that runs at once needs its own executor.
 * A GPU worker's CPU tasks take no share, so they wait for nothing but an executor.
 */
#include "worker/core/executors/lane_choice.h"

#include "worker/core/executors/lifecycle.h"

static bool executor_accepts(const struct executor *executor, const struct attempt *attempt)
{
    if (executor->state != EXECUTOR_RUNNING || !executor_suits(executor, attempt))
        return false;
    if (executor->in_flight == 0)
        return true;
    return !attempt_runs_alone(attempt) && !executor->has_lone_launch;
}

static struct lane *choose_idle_lane(struct executors *executors, const struct attempt *attempt)
{
    if (lane_runs_on_stream(executors, attempt))
        list_each(executor, &executors->index.streaming, struct executor, entries.state)
            if (executor_accepts(executor, attempt))
                return lane_open_idle(executor);

    struct executor *idle = executor_index_find_idle(&executors->index, attempt);
    if (idle)
        return lane_open_idle(idle);
    lifecycle_request_executor(executors, attempt);
    return NULL;
}

static bool can_queue_in(const struct executors *executors, const struct lane *lane,
                         const struct attempt *attempt)
{
    uint64_t other_lanes_share = executors->busy_share - lane->share;
    return executor_accepts(lane->executor, attempt) && lane_in_flight(lane) < LAUNCH_WINDOW &&
           other_lanes_share + attempt->share <= WHOLE_SHARE;
}

/* One task may always run, so that none waits for ever for what actors hold. */
static bool has_share_for(const struct executors *executors, const struct attempt *attempt)
{
    return attempt->share == 0 || executors->busy_share == 0 ||
           executors->busy_share + executors->kept_share + attempt->share <= WHOLE_SHARE;
}

struct lane *lane_choose(struct executors *executors, const struct attempt *attempt,
                         struct lane *producers_lane)
{
    struct lane *lane = producers_lane;
    if (!lane) {
        if (has_share_for(executors, attempt))
            return choose_idle_lane(executors, attempt);
        /* A small share does not queue behind unrelated work: another lane may be free first. */
        if (attempt->share < WHOLE_SHARE)
            return NULL;
        lane = executors->whole_lane;
    }
    return lane && can_queue_in(executors, lane, attempt) ? lane : NULL;
}
