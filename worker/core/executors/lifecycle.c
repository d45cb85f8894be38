/*
 * Executors start on demand. One retires when it has been idle for long, when it is of no more use,
 * or to make way for another. Retiring is a request to exit, with a time limit.
 */
#include "worker/core/executors/lifecycle.h"

#include "proto/codec/definition.h"
#include "worker/core/executors/stopping.h"

#include <assert.h>

#define RETIRE_TIMEOUT (5 * SECOND)

/*
 * An interpreter serves one client, and may take seconds to start and to import its libraries. So
 * one that has worked this recently does not make way for another, unless there are this many more
 * executors than the limit. Otherwise clients that take turns would start one for every task.
 */
#define RECENT_USE (60 * SECOND)
enum {
    SURPLUS_LIMIT = 60
};

/* Plugins cannot be unloaded safely, so an executor that has loaded this many is replaced. */
enum {
    CODE_COUNT_LIMIT = 64
};

void lifecycle_retire(struct executors *executors, struct executor *executor)
{
    assert(executor_is_idle(executor) || (executor->life && executor->state == EXECUTOR_RUNNING));
    executor->state = EXECUTOR_RETIRING;
    executor->kill_at =
        executors->context->now + (executor->in_flight > 0 ? REVOKED_GRACE_PERIOD : RETIRE_TIMEOUT);
    executor_index_update(executor);
    SEND_TO_EXECUTOR(executor, retire, );
}

/*
 * Executors of commands and of CPU tasks are each counted apart. The first are cheap, and limited
 * only by the shares. Of the second, as many may be idle as can be busy, so that two clients can
 * take turns on the cores.
 */
static size_t executor_limit(const struct worker_options *options, const struct attempt *attempt)
{
    if (attempt->is_cpu_task)
        return options->cpus + max_u64(options->cpus, options->max_executors);
    return attempt->is_command ? CONCURRENCY_LIMIT : options->max_executors;
}

static bool is_worth_keeping(const struct executor *idle, uint64_t now)
{
    return is_python(&idle->runtime) && idle->finished_count > 0 &&
           now < idle->idle_since + RECENT_USE;
}

void lifecycle_request_executor(struct executors *executors, const struct attempt *attempt)
{
    const struct executor_kind *kind = executor_index_kind(&executors->index, attempt);
    if (!list_is_empty(&kind->starting))
        return;
    struct executor *longest_idle = list_first(&kind->idle, struct executor, entries.state);
    size_t limit = executor_limit(&executors->context->options, attempt);
    if (longest_idle && is_worth_keeping(longest_idle, executors->context->now))
        limit += SURPLUS_LIMIT;
    if (kind->count < limit)
        executors_add(executors, attempt);
    else if (longest_idle && list_is_empty(&kind->leaving))
        lifecycle_retire(executors, longest_idle);
}

/* Such an executor would only be started again, and perhaps be retired again before the launch. */
static bool is_about_to_be_used(const struct executors *executors, const struct executor *executor)
{
    id_map_each(attempt, &executors->attempts->by_id, struct attempt)
        if (attempt->state == ATTEMPT_ADMITTED && !attempt->lane &&
            executor_suits(executor, attempt))
            return true;
    return false;
}

static bool may_retire(const struct executors *executors, const struct executor *executor,
                       const struct task_function *spared)
{
    if (!executor_may_hold_device_memory(executor) || !executor_is_idle(executor))
        return false;
    if (spared && executor_can_run(executor, spared))
        return false;
    return !is_about_to_be_used(executors, executor);
}

bool lifecycle_retire_idle(struct executors *executors, const struct task_function *spared)
{
    list_each(executor, &executors->all, struct executor, entry)
        if (may_retire(executors, executor, spared))
            lifecycle_retire(executors, executor);
    return lifecycle_is_any_leaving(executors);
}

bool lifecycle_retire_one(struct executors *executors, const struct task_function *spared)
{
    struct executor *longest_idle = NULL;
    list_each(executor, &executors->all, struct executor, entry)
        if (may_retire(executors, executor, spared) &&
            (!longest_idle || executor->idle_since < longest_idle->idle_since))
            longest_idle = executor;
    if (longest_idle)
        lifecycle_retire(executors, longest_idle);
    return longest_idle != NULL;
}

bool lifecycle_is_any_leaving(const struct executors *executors)
{
    list_each(executor, &executors->all, struct executor, entry)
        if (executor_may_hold_device_memory(executor) && executor_is_leaving(executor))
            return true;
    return false;
}

/* Whether an idle executor should retire without waiting for the idle timeout. */
static bool is_obsolete(const struct executors *executors, const struct executor *executor)
{
    if (executor->is_spent)
        return true;
    if (!is_python(&executor->runtime))
        return executor->codes.count >= CODE_COUNT_LIMIT;

    bool has_lost_client =
        executor->codes.count > 0 && executor->functions.count == 0 && !executor->serves_subtasks;
    if (has_lost_client)
        return true;
    /* Its client has reloaded a module, and the work has moved on to a newer executor. */
    return executor->has_had_successor && executor->finished_count > 0 &&
           executor_has_busy_successor(executors, executor);
}

static void retire_if_due(struct executors *executors, struct executor *executor)
{
    struct worker_context *context = executors->context;
    uint64_t retire_at = time_after(executor->idle_since, context->options.idle_timeout);
    if (context->now >= retire_at || is_obsolete(executors, executor))
        lifecycle_retire(executors, executor);
    else
        executor_review_at(executor, retire_at);
}

static void kill_if_due(struct worker_context *context, struct executor *executor)
{
    uint64_t kill_at = min_u64(executor->kill_at, stopping_run(context, executor));
    if (context->now < kill_at) {
        executor_review_at(executor, kill_at);
        return;
    }
    executor->state = EXECUTOR_KILLED;
    executor_index_update(executor);
    context_add_action(context, (struct worker_action){.kind = KILL_EXECUTOR, .id = executor->id});
}

void lifecycle_run(struct executors *executors)
{
    struct worker_context *context = executors->context;
    for (;;) {
        struct executor *executor = executor_index_take_due(&executors->index, context->now);
        if (!executor)
            break;
        if (executor_is_idle(executor))
            retire_if_due(executors, executor);
        if (executor->state != EXECUTOR_KILLED)
            kill_if_due(context, executor);
    }
    context_wake_at(context, executor_index_deadline(&executors->index));
}
