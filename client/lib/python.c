#include "client/lib/python.h"

#include "client/lib/transfer/put.h"

treadle_status treadle_python_connect(const treadle_options *options, unsigned long thread,
                                      bool (*is_interrupted)(void), treadle_client **client)
{
    struct error err;
    struct interrupter interrupter = {is_interrupted, (pthread_t)thread};
    return status_of(connect_client(options, interrupter, client, &err), &err);
}

void treadle_python_hang_up(treadle_client *client)
{
    lock(client);
    client->wants_to_hang_up = true;
    io_wake(client);
    while (!client->ending.status)
        pthread_cond_wait(&client->changed, &client->lock);
    bool is_idle = client->patron_count == 0;
    unlock(client);
    if (!is_idle) /* a transfer still needs the thread, which treadle_disconnect() will end */
        return;
    io_stop(client);
    lock(client);
    copies_free(client);
    unlock(client);
}

treadle_status treadle_python_define(treadle_client *client,
                                     const struct treadle_python_definition *definition,
                                     treadle_function **function)
{
    struct error err;
    struct span program = {definition->program, definition->program_size};
    struct msg_function message = {
        .name = definition->name,
        .language = "python",
        .interpreter = definition->interpreter,
        .import_path = definition->import_path,
        .closure = {definition->closure, definition->closure_size},
        .generation = definition->generation,
        .hash_seed = definition->hash_seed,
    };
    bool ok =
        (program.size <= CODE_LIMIT ||
         fail(&err, TREADLE_INVALID, "the set-up hook, with what it refers to, is past 256 MiB")) &&
        function_register(client, message, program, function, &err);
    return status_of(ok, &err);
}

treadle_status treadle_python_submit(treadle_client *client, const treadle_task *model,
                                     const treadle_function *function, const size_t *calls,
                                     size_t count, treadle_future **outputs)
{
    struct error err;
    treadle_task *tasks = malloc(count * (sizeof *tasks + sizeof(treadle_arg)));
    if (!tasks)
        return status_of(fail_memory(&err), &err);
    treadle_arg *args = (treadle_arg *)(tasks + count);

    for (size_t i = 0; i < count; i++) {
        size_t input_count = *calls++;
        size_t size = *calls++;
        args[i] = (treadle_arg)TREADLE_BYTES("call", calls + input_count, size);
        tasks[i] = *model;
        tasks[i].fn = function;
        tasks[i].inputs = input_count > 0 ? (treadle_future *const *)calls : NULL;
        tasks[i].input_count = input_count;
        tasks[i].args = &args[i];
        tasks[i].arg_count = 1;
        calls += input_count + round_up(size, sizeof *calls) / sizeof *calls;
    }
    treadle_status status = treadle_submit_many(client, tasks, count, outputs);
    free(tasks);
    return status;
}

static int peek(treadle_future *future, uint64_t tag, uint64_t deadline, char out[1024])
{
    struct error err;
    if (!future_wait(future, deadline, &err))
        return -(int)status_of(false, &err);
    lock(future->client);
    bool is_here = future->value && future->size <= INLINE_LIMIT && future->layout &&
                   future->layout->tag == tag;
    if (is_here)
        memcpy(out, future->value, future->size);
    unlock(future->client);
    return is_here ? (int)future->size : 0;
}

int treadle_python_peek(treadle_future *future, uint64_t tag, int64_t timeout_ms, char out[1024])
{
    return peek(future, tag, deadline_of(timeout_ms), out);
}

size_t treadle_python_peek_many(treadle_future *const *futures, size_t count, uint64_t tag,
                                int64_t timeout_ms, char (*out)[1024])
{
    uint64_t deadline = deadline_of(timeout_ms);
    size_t done = 0;
    while (done < count && peek(futures[done], tag, deadline, out[done]) > 0)
        done++;
    return done;
}

const void *treadle_python_detail(treadle_future *future, size_t *size)
{
    lock(future->client);
    struct span detail = future->failure ? future->failure->detail : (struct span){0};
    unlock(future->client);
    *size = detail.size;
    return detail.data;
}

void treadle_python_watch(treadle_future *future)
{
    treadle_client *client = future->client;
    lock(client);
    future_watch(future);
    (client->ended == future ? unlock_and_wake : unlock)(client);
}

size_t treadle_python_take_ended(treadle_client *client, treadle_future **futures, size_t capacity,
                                 int64_t timeout_ms)
{
    uint64_t deadline = deadline_of(timeout_ms);
    size_t count = 0;
    lock(client);
    while (!client->ended && await_change(client, deadline))
        continue;
    for (; client->ended && count < capacity; client->ended = client->ended->next_ended)
        futures[count++] = client->ended;
    unlock(client);
    return count;
}

treadle_status treadle_python_copy(treadle_client *client, void *to, const void *from, size_t size,
                                   void *stream)
{
    struct error err;
    struct region source;
    return status_of(region_find(client, from, size, stream, &source, &err) &&
                         device_copy_now(source.gpu, to, from, size, &err),
                     &err);
}
