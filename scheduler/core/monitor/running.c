/*
 * Workers report the start only of commands. Other attempts are taken to be running if they have
 * their inputs, and are among the oldest that fit the worker together. A CPU task beside a
 * GPU starts as soon as it arrives.
 */
#include "scheduler/core/monitor/running.h"

#include "common/base/must.h"
#include "scheduler/core/model/actor.h"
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

static void add_device_attempts(running_list *running, const struct worker *worker)
{
    uint64_t free_share = worker_is_stuck(worker) ? 0 : WHOLE_SHARE;
    size_t looked_at = 0;
    list_each(attempt, &worker->attempts, struct attempt, entry) {
        if (attempt->is_cpu_task)
            continue;
        if (looked_at++ == SEARCH_LIMIT)
            break;
        if (!may_be_running(attempt) || attempt->share > free_share)
            continue;
        free_share -= attempt->share;
        must(vec_push(running, (struct running_attempt){attempt, attempt_likely_start(attempt)}));
    }
}

static void add_cpu_tasks(running_list *running, const struct worker *worker)
{
    size_t remaining = worker->cpu_attempt_count;
    list_each(attempt, &worker->attempts, struct attempt, entry) {
        if (remaining == 0)
            break;
        if (!attempt->is_cpu_task)
            continue;
        remaining--;
        if (may_be_running(attempt))
            must(vec_push(running, (struct running_attempt){attempt, attempt->since}));
    }
}

/* An instance runs its calls in order, so the oldest is running. Others may be too. */
static void add_calls(running_list *running, const struct worker *worker)
{
    struct map instances = {0}; /* by life: those whose oldest call has not been found yet */
    list_each(attempt, &worker->aside, struct attempt, entry) {
        if (attempt_is_life(attempt) && attempt->task)
            must(map_put(&instances, attempt->life, attempt->task->instance));
        const struct instance *instance =
            attempt_is_call(attempt) ? map_remove(&instances, attempt->life) : NULL;
        if (instance)
            must(vec_push(running, (struct running_attempt){attempt, instance->progress_at}));
    }
    map_free(&instances);
}

running_list running_on(const struct worker *worker)
{
    running_list running = {0};
    add_device_attempts(&running, worker);
    add_cpu_tasks(&running, worker);
    add_calls(&running, worker);
    return running;
}
