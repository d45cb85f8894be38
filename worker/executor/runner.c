/*
 * A launch arrives as an `operand` message for each input, followed by a `run` message. The runner
 * claims the launch, finds its inputs, loads its function and calls it. The launch is then in
 * flight on its lane, and the runner goes on to the next without waiting for the GPU.
 */
#include "worker/executor/runner.h"

#include "worker/executor/profiler_range.h"

#include <assert.h>
#include <uv.h>

/* During a burst of GPU launches, the runner asks the GPU what has ended only this often. */
#define BURST_POLL_INTERVAL (100 * MICROSECOND)

/* A call that is shorter than this cannot have started a process, so nothing is looked for. */
#define FASTEST_FORK (20 * MICROSECOND)

void runner_init(struct runner *runner, struct runtime *runtime, struct loader *loader,
                 struct invoker *invoker, trim_function *trim_libraries)
{
    *runner = (struct runner){
        .runtime = runtime, .loader = loader, .invoker = invoker, .trim_libraries = trim_libraries};
}

/* ---- Trimming ---- */

static void trim(struct runner *runner)
{
    if (runner->trim_libraries)
        runner->trim_libraries();
    mapped_pool_end_lease(&runner->runtime->pool);
}

static void answer_trims(struct runner *runner)
{
    struct runtime *runtime = runner->runtime;
    if (runtime->control.unanswered_trims == 0)
        return;
    trim(runner);
    for (; runtime->control.unanswered_trims > 0; runtime->control.unanswered_trims--)
        REPORT(&runtime->reporter, trim, );
    reporter_flush(&runtime->reporter);
}

/* ---- Launching ---- */

/* Claims a launch, loads its function and calls it. The outcome is left in `launch`. */
static void claim_and_call(struct runner *runner, const struct msg_run *run, struct lane *lane,
                           struct launch_record *launch)
{
    struct runtime *runtime = runner->runtime;
    struct defined_function *function = function_table_get(&runtime->functions, run->function);

    /* A CPU function may take long, and earlier launches cannot be reported while it runs. */
    if (function && !function->definition.message.has_cuda)
        runtime_await_lane(runtime, lane);

    /* Only the claim guarantees that the launch's function and inputs still exist. */
    struct claims *claims = channel_claims(&runtime->channel);
    if (!claim_launch(claims, launch->id, BY_EXECUTOR) ||
        !workspace_resolve_inputs(&runner->invoker->workspace, runtime)) {
        launch_record_skip(launch);
        return;
    }
    assert(function);
    atomic_store_explicit(&claims->executing, launch->id, memory_order_relaxed);

    struct error err;
    if (!loader_load(runner->loader, function, &err)) {
        stream_tracker_start_clock(&launch->timing);
        launch_record_fail(launch, &err);
        /* Of all the forms of code, only a kernel is loaded onto the GPU. */
        if (function->definition.message.form == FORM_KERNEL && err.status == TREADLE_NO_MEMORY)
            launch_record_blame_full_gpu(launch, 0);
        return;
    }

    /* The task's time begins only here, so that it does not include the loading. */
    stream_tracker_begin(&lane->tracker, &launch->timing, function->entry.is_cuda,
                         function->is_brief);
    uint64_t called_at = launch->timing.started_at; /* Python may start that clock again */
    runtime_note_activity(runtime, called_at);
    profiler_range_push(function->definition.message.name);
    function_table_hold(&runtime->functions, function);
    parent_on_call(&runtime->parent, run, launch->id);
    invoker_call(runner->invoker, &function->entry, run, lane, launch);
    parent_on_return(&runtime->parent, run, launch_record_is_ok(launch));
    /* An actor's processes last as long as it does. */
    if (run->role == ROLE_TASK && uv_hrtime() - called_at >= FASTEST_FORK)
        leftovers_end(&runtime->leftovers, function->definition.message.name);
    function_table_release(&runtime->functions);
    profiler_range_pop();
    atomic_store_explicit(&claims->executing, 0, memory_order_relaxed);
}

/* A launch that has left no work on a GPU is reported at once. */
static void report_if_due(struct runner *runner, const struct launch_record *launch)
{
    if (launch->timing.uses_stream && runner->runtime->device.is_gpu) {
        uint64_t now = uv_hrtime();
        if (now < runner->next_poll_at)
            return;
        runner->next_poll_at = now + BURST_POLL_INTERVAL;
    } else {
        runner->next_poll_at = 0;
    }
    runtime_report_ended(runner->runtime);
}

static void on_run(struct runner *runner, const struct msg_run *run)
{
    struct lane *lane = lane_table_get_or_create(&runner->runtime->lanes, run->lane);
    struct launch_record *launch = lane_open_launch(lane, run->function);
    claim_and_call(runner, run, lane, launch);
    lane_close_launch(lane, launch);
    workspace_clear(&runner->invoker->workspace);
    if (launch_record_lacked_memory(launch))
        trim(runner);
    report_if_due(runner, launch);
    answer_trims(runner); /* One may have arrived while the task was waiting for memory. */
}

static bool on_message(void *context, const struct message *message, struct error *err)
{
    struct runner *runner = context;
    switch (message->type) {
    case MSG_operand:
        workspace_add_operand(&runner->invoker->workspace, &message->operand);
        return true;
    case MSG_run:
        on_run(runner, &message->run);
        return true;
    default:
        return message_unexpected(message, err);
    }
}

bool runner_poll(struct runner *runner)
{
    /*
     * The work ring is read first, and acted on last. So every control message that the worker sent
     * before a launch, such as the launch's function or slab, is handled before the launch starts.
     */
    struct runtime *runtime = runner->runtime;
    bool has_work = channel_read(&runtime->channel, WORK_RING, &runner->inbox);
    bool had_control_messages = control_poll(&runtime->control);
    answer_trims(runner);
    if (!has_work)
        return had_control_messages;

    struct span messages = channel_whole_messages(&runner->inbox);
    struct error err;
    if (!message_each(&runner->decoder, messages, on_message, runner, &err))
        reporter_fatal(&runtime->reporter, &err);
    bytes_consume(&runner->inbox, messages.size);
    return true;
}
