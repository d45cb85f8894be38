/*
 * Stops tasks that have been revoked, or have run past their time limit. A shell executor is asked
 * to end its command. A function can be stopped only by killing its executor.
 */
#include "worker/core/internal.h"

/* How long a revoked function may run on. Most end by themselves, which spares the executor. */
#define CANCEL_PATIENCE (500 * MILLISECOND)

/* An executor does not say when it starts a function, so its claims are looked at this often. */
#define START_POLL (10 * MILLISECOND)

/* A command, or a task with a time limit, runs only as the oldest launch of the first lane. */
static struct duty *foremost_duty(const struct executor *executor)
{
    const struct lane *lane = executor->lanes[0];
    return lane ? duty_with_launch(executor, lane->last_finished + 1) : NULL;
}

static void watch_clock(struct worker_core *core, struct duty *duty)
{
    if (duty->started_at == NEVER && is_claimed(duty->lane->executor->claims, duty->launch))
        duty->started_at = core->now;
    if (duty->started_at == NEVER)
        is_due(core, core->now + START_POLL);
    else
        duty->is_overdue = is_due(core, time_after(duty->started_at, duty->time_limit));
}

static uint64_t time_to_kill_shell(struct worker_core *core, struct duty *duty)
{
    if (duty->kill_at == NEVER && (duty->is_revoked || duty->is_overdue)) {
        COMMAND(duty->lane->executor, stop, .launch = duty->launch);
        duty->kill_at = core->now + STOP_TIMEOUT;
    }
    return duty->kill_at;
}

static uint64_t time_to_kill_for(struct worker_core *core, struct duty *duty)
{
    if (!duty || !duty->is_revoked)
        return NEVER;
    return duty->kill_at = min_u64(duty->kill_at, core->now + CANCEL_PATIENCE);
}

/* A revoked task is in the way if its work is the next to end, or its function has not returned. */
static uint64_t time_to_kill_for_revoked(struct worker_core *core, const struct executor *executor)
{
    is_due(core, core->now + CANCEL_PATIENCE); /* it may come to be called with no word said */
    uint64_t time = time_to_kill_for(core, duty_with_launch(executor, executor->claims->executing));
    for (size_t i = 0; i < LANE_COUNT && executor->lanes[i]; i++)
        time = min_u64(
            time, time_to_kill_for(
                      core, duty_with_launch(executor, executor->lanes[i]->last_finished + 1)));
    return time;
}

uint64_t stopping_run(struct worker_core *core, const struct executor *executor)
{
    struct duty *duty = foremost_duty(executor);
    if (duty && duty->time_limit)
        watch_clock(core, duty);
    if (duty && executor->is_shell)
        return time_to_kill_shell(core, duty);
    if (duty && duty->is_overdue)
        return core->now;
    return executor->revoked_count > 0 && !executor->is_shell
               ? time_to_kill_for_revoked(core, executor)
               : NEVER;
}
