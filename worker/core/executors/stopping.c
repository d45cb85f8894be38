/*
 * A shell executor can end its command, and is killed only if it fails to do so in time. A function
 * can be stopped only by killing its executor.
 */
#include "worker/core/executors/stopping.h"

#include "worker/core/executors/lane.h"

/* An executor sends no message when it starts a function, so the worker polls the claims. */
#define START_POLL_INTERVAL (10 * MILLISECOND)

static void check_time_limit(struct worker_context *context, struct attempt *attempt)
{
    struct executor *executor = attempt->lane->executor;
    if (attempt->started_at == NEVER) {
        if (!is_claimed(executor->claims, attempt->launch)) {
            executor_review_at(executor, context->now + START_POLL_INTERVAL);
            return;
        }
        attempt->started_at = context->now;
    }
    uint64_t overdue_at = time_after(attempt->started_at, attempt->time_limit);
    attempt->is_overdue = context->now >= overdue_at;
    if (!attempt->is_overdue)
        executor_review_at(executor, overdue_at);
}

/* Returns when to kill the shell executor, or NEVER if the command may go on. */
static uint64_t stop_command_if_unwanted(struct worker_context *context, struct attempt *attempt)
{
    bool is_unwanted = attempt->is_revoked || attempt->is_overdue;
    if (is_unwanted && attempt->kill_at == NEVER) {
        SEND_TO_EXECUTOR(attempt->lane->executor, stop, .launch = attempt->launch);
        attempt->kill_at = context->now + STOP_TIMEOUT;
    }
    return attempt->kill_at;
}

/* Returns when the attempt's grace period ends, or NEVER if `attempt` is NULL or not revoked. */
static uint64_t start_grace_period(struct worker_context *context, struct attempt *attempt)
{
    if (!attempt || !attempt->is_revoked)
        return NEVER;
    if (attempt->kill_at == NEVER)
        attempt->kill_at = context->now + REVOKED_GRACE_PERIOD;
    return attempt->kill_at;
}

/*
 * A revoked function holds others up while the executor is inside it, or while it is the oldest
 * launch of its lane. Its grace period starts then. Returns when the first such period ends.
 */
static uint64_t time_revoked_functions(struct worker_context *context, struct executor *executor)
{
    /* The executor may enter a revoked function without sending any message. */
    executor_review_at(executor, context->now + REVOKED_GRACE_PERIOD);

    struct attempt *executing = lanes_find(executor, executor->claims->executing);
    uint64_t kill_at = start_grace_period(context, executing);
    for (size_t i = 0; i < LANE_COUNT && executor->lanes[i]; i++) {
        struct attempt *oldest = lane_oldest_attempt(executor->lanes[i]);
        kill_at = min_u64(kill_at, start_grace_period(context, oldest));
    }
    return kill_at;
}

uint64_t stopping_run(struct worker_context *context, struct executor *executor)
{
    /* A command, or a function with a time limit, runs only as the first lane's oldest launch. */
    struct attempt *first = executor->lanes[0] ? lane_oldest_attempt(executor->lanes[0]) : NULL;
    if (first && first->time_limit && !first->has_exited) /* reading its output does not count */
        check_time_limit(context, first);

    if (executor->is_shell)
        return first ? stop_command_if_unwanted(context, first) : NEVER;
    if (first && first->is_overdue)
        return context->now;
    if (executor->revoked_count > 0)
        return time_revoked_functions(context, executor);
    return NEVER;
}
