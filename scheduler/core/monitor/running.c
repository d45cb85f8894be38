/*
 * Workers report the start only of commands. Other attempts are taken to be running if they have
 * their inputs, and are among the oldest that fit the worker together.
 */
#include "scheduler/core/monitor/running.h"

#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"

/* A worker may have hundreds of attempts, and those that run are near the front. */
enum {
    SEARCH_LIMIT = 4 * CONCURRENCY_LIMIT
};

static bool may_be_running(const struct attempt *attempt)
{
    bool is_command = attempt->task && attempt->task->function->is_command;
    if (is_command && !attempt->has_started)
        return false;
    return attempt->can_start && attempt_is_sent(attempt);
}

/* An attempt that needs the whole worker cannot have started before the last one ended. */
static uint64_t likely_start(const struct attempt *attempt)
{
    if (attempt->has_started || attempt->share < WHOLE_SHARE)
        return attempt->since;
    return max_u64(attempt->since, attempt->worker->last_progress);
}

struct running_attempts running_on(const struct worker *worker)
{
    struct running_attempts running = {0};
    uint64_t free_share = worker_is_stuck(worker) ? 0 : WHOLE_SHARE;
    size_t looked_at = 0;
    list_each(attempt, &worker->attempts, struct attempt, entry) {
        if (looked_at == SEARCH_LIMIT || running.count == CONCURRENCY_LIMIT)
            break;
        looked_at++;
        if (!may_be_running(attempt) || attempt->share > free_share)
            continue;
        free_share -= attempt->share;
        running.items[running.count++] = (struct running_attempt){attempt, likely_start(attempt)};
    }
    return running;
}
