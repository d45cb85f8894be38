/* A busy executor trims when its function has returned, so nothing waits for its answer. */
#include "worker/core/executors/trim.h"

/* A thread that a task has left running can keep an interpreter from answering. */
#define TRIM_TIMEOUT (5 * SECOND)

static void ask_if_needed(struct worker_context *context, struct executor *executor)
{
    if (!executor->trim.is_needed || executor->trim.is_awaited)
        return;
    executor->trim = (struct trim_state){.is_awaited = true, .asked_at = context->now};
    SEND_TO_EXECUTOR(executor, trim, );
}

bool trim_executors(struct executors *executors, const struct task_function *spared)
{
    struct worker_context *context = executors->context;
    bool one_answers_soon = false;
    list_each(executor, &executors->all, struct executor, entry) {
        if (executor->state != EXECUTOR_RUNNING || (spared && executor_can_run(executor, spared)))
            continue;
        ask_if_needed(context, executor);

        uint64_t give_up_at = max_u64(executor->trim.asked_at, executor->idle_since) + TRIM_TIMEOUT;
        if (executor->trim.is_awaited && executor_has_nothing_to_run(executor) &&
            context->now < give_up_at) {
            context_wake_at(context, give_up_at);
            one_answers_soon = true;
        }
    }
    return one_answers_soon;
}
