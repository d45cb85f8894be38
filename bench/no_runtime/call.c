/*
 * treadle_submit() for no_runtime.h: it calls the task's function on the spot. The functions here
 * fill in those members of `treadle_call` that the examples' tasks use.
 */
#include "bench/no_runtime/no_runtime.h"
#include "common/base/must.h"

#include <err.h>

/* One running task. Its function sees only `api`. */
struct call {
    treadle_call api;
    treadle_client *client;
    const treadle_task *task;
    treadle_future **outputs;
    VEC(treadle_future *) scratch; /* released when the function returns */
};

static struct call *call_of(treadle_call *api)
{
    return CONTAINER_OF(api, struct call, api);
}

static const void *input(treadle_call *api, size_t index, size_t *size)
{
    const treadle_future *buffer = call_of(api)->task->inputs[index];
    if (size)
        *size = buffer->size;
    return buffer->memory.base;
}

static void *output(treadle_call *api, size_t index, size_t size)
{
    struct call *call = call_of(api);
    call->outputs[index] = buffer_create(call->client, size);
    return call->outputs[index]->memory.base;
}

static treadle_status output_value(treadle_call *api, size_t index, const void *data, size_t size)
{
    buffer_copy(call_of(api)->client, output(api, index, size), data, size);
    return TREADLE_OK;
}

static treadle_status shrink(treadle_call *api, size_t index, size_t size)
{
    call_of(api)->outputs[index]->size = size;
    return TREADLE_OK;
}

static void *scratch(treadle_call *api, size_t size)
{
    treadle_future *buffer = buffer_create(call_of(api)->client, size);
    must(vec_push(&call_of(api)->scratch, buffer));
    return buffer->memory.base;
}

static int64_t arg_int(treadle_call *api, const char *name, int64_t fallback)
{
    const treadle_task *task = call_of(api)->task;
    for (size_t i = 0; i < task->arg_count; i++)
        if (strcmp(task->args[i].name, name) == 0)
            return task->args[i].integer;
    return fallback;
}

__attribute__((format(printf, 2, 0))) static treadle_status
set_failure(treadle_call *api, const char *format, va_list arguments)
{
    (void)api;
    verrx(EXIT_FAILURE, format, arguments);
}

treadle_status treadle_submit(treadle_client *client, const treadle_task *task,
                              treadle_future **outputs)
{
    struct call call = {
        .api = {.input_count = task->input_count,
                .output_count = max_u64(task->output_count, 1),
                .stream = client->device->ops->own_stream(client->device),
                .input = input,
                .output = output,
                .output_value = output_value,
                .shrink = shrink,
                .scratch = scratch,
                .arg_int = arg_int,
                .set_failure = set_failure},
        .client = client,
        .task = task,
        .outputs = outputs,
    };
    memset(outputs, 0, call.api.output_count * sizeof(treadle_future *));
    if (task->fn->run(&call.api) != TREADLE_OK)
        errx(EXIT_FAILURE, "a task failed");
    for (size_t i = 0; i < call.api.output_count; i++)
        /* An output that the function has not made is empty. */
        if (!outputs[i])
            output(&call.api, i, 0);
    treadle_release_many(client, call.scratch.items, call.scratch.count);
    vec_free(&call.scratch);
    return TREADLE_OK;
}
