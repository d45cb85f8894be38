/* Assembles a call from the parts of the task API, runs the function, and checks its result. */
#include "worker/executor/call/invoker.h"

#include "proto/codec/layout.h"
#include "worker/executor/call/call.h"
#include "worker/executor/call/call_args.h"
#include "worker/executor/call/call_buffers.h"
#include "worker/executor/call/full_gpu.h"

#include <stdlib.h>
#include <unistd.h>

void invoker_init(struct invoker *invoker, struct runtime *runtime)
{
    *invoker = (struct invoker){.runtime = runtime};
    workspace_init(&invoker->workspace);
}

/* A broadcast array repeats its data along some dimension, by having a stride of 0 there. */
static bool is_broadcast_python_array(const treadle_layout *layout)
{
    if (layout->tag < PYTHON_NUMPY || layout->tag > PYTHON_TORCH_GPU)
        return false;
    if (!layout->strides)
        return false;
    for (uint32_t i = 0; i < layout->ndim; i++)
        if (layout->strides[i] == 0 && layout->shape[i] > 1)
            return true;
    return false;
}

/*
 * Fails the task if an input is a broadcast array. A C function or a kernel may count an input's
 * elements from its size in bytes, and would then silently miss most of such an array.
 */
static bool check_no_broadcast_inputs(struct call *call)
{
    for (size_t i = 0; i < call->api.input_count; i++) {
        const treadle_layout *layout = treadle_input_layout(&call->api, i);
        if (layout && is_broadcast_python_array(layout))
            call_fail(
                call, TREADLE_INVALID,
                "its input %zu is a broadcast array, which only Python can read: copy it first", i);
    }
    return call_is_ok(call);
}

__attribute__((format(printf, 2, 0))) static treadle_status
api_set_failure(treadle_call *api, const char *format, va_list arguments)
{
    return call_vfail(call_of(api), TREADLE_FAILED, format, arguments);
}

void invoker_call(struct invoker *invoker, const struct function_entry *entry,
                  const struct msg_run *run, struct lane *lane, struct launch_record *launch)
{
    struct runtime *runtime = invoker->runtime;
    struct call call = {
        .api = {.struct_size = sizeof call.api,
                .input_count = invoker->workspace.inputs.count,
                .output_count = run->output_count,
                .stream = entry->is_cuda ? lane->tracker.stream : NULL,
                .worker = runtime->control.settings.worker_name,
                .args = run->args.data,
                .args_size = run->args.size,
                .set_failure = api_set_failure,
                .parent = &runtime->parent.api},
        .runtime = runtime,
        .workspace = &invoker->workspace,
        .states = &invoker->states,
        .rank = &invoker->rank,
        .run = run,
        .role = run->role,
        .lane = lane,
        .launch = launch,
        .entry = *entry,
        .reservation = mapped_pool_range(&runtime->pool, run->slab, run->offset, run->size),
        .moves_inputs = run->moves_inputs,
    };
    call_buffers_install(&call.api);
    call_args_install(&call.api);
    task_states_install(&call.api);
    if (!launch_role_is_call(run->role))
        rank_enter(&invoker->rank, run->variables);
    rank_install(&invoker->rank, &call.api);
    launch_record_add_outputs(launch, run->output_count);

    if (!call.entry.is_python && !check_no_broadcast_inputs(&call))
        return;

    treadle_status status = call.entry.run(&call.api);
    if (runtime->reporter.is_forked)
        _exit(status == TREADLE_OK ? EXIT_SUCCESS : EXIT_FAILURE);
    if (status == TREADLE_NO_MEMORY && call.entry.is_cuda)
        call_fail(&call, status, "the GPU is out of memory");
    else if (status == TREADLE_END)
        call_fail(&call, status, "the generator has no more items");
    else if (status != TREADLE_OK)
        call_fail(&call, TREADLE_FAILED, "the function returned %d, with no message", status);
    if (call_is_ok(&call))
        call_buffers_finish(&call);
    full_gpu_check(&call);
}
