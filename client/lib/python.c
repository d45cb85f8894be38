/*
 * The calls for the Python package. A call through ctypes is costly, so several of these do the
 * work of many public calls at once.
 */
#include "client/lib/python.h"

#include "client/lib/base/api.h"
#include "client/lib/base/client.h"
#include "client/lib/base/future.h"
#include "client/lib/code/function.h"
#include "client/lib/connection.h"
#include "client/lib/transfer/user_memory.h"
#include "common/text/units.h"

_Static_assert((size_t)INLINE_LIMIT <= PEEK_CAPACITY,
               "an inline value must fit where it is copied");

/* ---- The session ---- */

treadle_status treadle_python_connect(const treadle_options *options, unsigned long thread,
                                      bool (*is_interrupted)(void), treadle_client **client)
{
    struct error err;
    struct interrupter interrupter = {.is_interrupted = is_interrupted,
                                      .thread = (pthread_t)thread};
    return api_finish(connection_open(options, interrupter, client, &err), &err);
}

void treadle_python_hang_up(treadle_client *client)
{
    connection_hang_up(client);
}

bool treadle_python_is_nested(const treadle_client *client)
{
    return client->nesting.is_nested;
}

/* ---- Functions and calls ---- */

static bool define_function(treadle_client *client,
                            const struct treadle_python_definition *definition,
                            treadle_function **function, struct error *err)
{
    struct span program = {definition->program, definition->program_size};
    if (program.size > CODE_LIMIT)
        return fail(err, TREADLE_INVALID,
                    "the set-up hook, with what it refers to, is past 256 MiB");
    struct msg_function message = {
        .name = definition->name,
        .language = "python",
        .interpreter = definition->interpreter,
        .import_path = definition->import_path,
        .closure = {definition->closure, definition->closure_size},
        .generation = definition->generation,
        .hash_seed = definition->hash_seed,
        .has_gpu_inputs = definition->has_gpu_inputs,
        .program = definition->owner,
    };
    return function_register(client, message, program, function, err);
}

treadle_status treadle_python_define(treadle_client *client,
                                     const struct treadle_python_definition *definition,
                                     treadle_function **function)
{
    struct error err;
    return api_finish(define_function(client, definition, function, &err), &err);
}

/* Points the task's inputs and its only argument into a packed call. Returns the next call. */
static const size_t *unpack_call(const size_t *call, treadle_task *task, treadle_arg *arg)
{
    size_t input_count = call[0];
    size_t pickle_size = call[1];
    const size_t *inputs = call + 2;
    const size_t *pickle = inputs + input_count;

    *arg = (treadle_arg)TREADLE_BYTES("call", pickle, pickle_size);
    task->inputs = input_count > 0 ? (treadle_future *const *)inputs : NULL;
    task->input_count = input_count;
    task->args = arg;
    task->arg_count = 1;
    return pickle + round_up(pickle_size, sizeof *call) / sizeof *call;
}

treadle_status treadle_python_submit(treadle_client *client, const treadle_task *model,
                                     const treadle_function *function, const size_t *calls,
                                     size_t count, treadle_future **outputs)
{
    /* One allocation holds the tasks, and after them an argument for each. */
    treadle_task *tasks = malloc(count * (sizeof *tasks + sizeof(treadle_arg)));
    if (!tasks) {
        struct error err;
        return api_finish(fail_memory(&err), &err);
    }
    treadle_arg *args = (treadle_arg *)(tasks + count);

    for (size_t i = 0; i < count; i++) {
        tasks[i] = *model;
        tasks[i].fn = function;
        calls = unpack_call(calls, &tasks[i], &args[i]);
    }
    treadle_status status = treadle_submit_many(client, tasks, count, outputs);
    free(tasks);
    return status;
}

treadle_status treadle_python_start_actor(treadle_client *client, const treadle_task *model,
                                          const treadle_function *function, const size_t *call,
                                          const treadle_actor_options *options,
                                          treadle_future **handles)
{
    treadle_task task = *model;
    treadle_arg arg;
    task.fn = function;
    unpack_call(call, &task, &arg);
    return treadle_start_actor(client, &task, options, handles);
}

treadle_status treadle_python_generate(treadle_client *client, const treadle_task *model,
                                       const treadle_function *function, const size_t *call,
                                       const treadle_function *next, size_t window,
                                       treadle_generator **generator)
{
    treadle_task task = *model;
    treadle_arg arg;
    task.fn = function;
    unpack_call(call, &task, &arg);
    return treadle_generate(client, &task, next, window, generator);
}

/* ---- Results ---- */

/* Needs the lock. */
static bool has_inline_value(const treadle_future *future, uint64_t tag)
{
    bool is_inline = future->value && future->size <= INLINE_LIMIT;
    return is_inline && future->layout && future->layout->tag == tag;
}

static int peek_until(treadle_future *future, uint64_t tag, uint64_t deadline,
                      char out[PEEK_CAPACITY])
{
    struct error err;
    if (!future_wait(future, deadline, &err))
        return -(int)api_finish(false, &err);

    size_t size = 0;
    client_lock(future->client);
    if (has_inline_value(future, tag)) {
        size = future->size;
        memcpy(out, future->value, size);
    }
    client_unlock(future->client);
    return (int)size;
}

int treadle_python_peek(treadle_future *future, uint64_t tag, int64_t timeout_ms,
                        char out[PEEK_CAPACITY])
{
    return peek_until(future, tag, api_deadline(timeout_ms), out);
}

size_t treadle_python_peek_many(treadle_future *const *futures, size_t count, uint64_t tag,
                                int64_t timeout_ms, char (*out)[PEEK_CAPACITY])
{
    uint64_t deadline = api_deadline(timeout_ms);
    for (size_t i = 0; i < count; i++)
        if (peek_until(futures[i], tag, deadline, out[i]) <= 0)
            return i;
    return count;
}

const void *treadle_python_detail(treadle_future *future, size_t *size)
{
    client_lock(future->client);
    struct span detail = future->failure ? future->failure->detail : (struct span){0};
    client_unlock(future->client);
    *size = detail.size;
    return detail.data;
}

void treadle_python_watch(treadle_future *future)
{
    treadle_client *client = future->client;
    client_lock(client);
    future_watch(future);
    if (future_has_ended(future) || client->nesting.parent) /* see treadle_python_take_ended() */
        client_unlock_and_notify(client);
    else
        client_unlock(client);
}

size_t treadle_python_take_ended(treadle_client *client, treadle_future **futures, size_t capacity,
                                 int64_t timeout_ms)
{
    uint64_t deadline = api_deadline(timeout_ms);
    client_lock(client);
    /*
     * A task that has a callback pending is most likely waiting for it, out of this library's
     * sight.
     */
    struct task_wait wait = {.patience = TASK_PATIENCE};
    while (!futures_any_ended(client))
        if (futures_any_watched(client) ? !nesting_await_change(client, &wait, deadline)
                                        : !client_await_change(client, deadline))
            break;
    nesting_end_wait(client, &wait);
    size_t count = futures_take_ended(client, futures, capacity);
    client_unlock(client);
    return count;
}

treadle_status treadle_python_copy(treadle_client *client, void *to, const void *from, size_t size,
                                   void *stream)
{
    struct error err;
    struct region source;
    if (!user_memory_locate(client, from, size, stream, &source, &err))
        return api_finish(false, &err);
    return api_finish(device_copy_now(source.gpu, to, from, size, &err), &err);
}

/* ---- Options ---- */

treadle_status treadle_python_parse_size(const char *text, uint64_t *size)
{
    struct error err;
    return api_finish(parse_bytes(text, size, &err), &err);
}
