#include "client/lib/client.h"
#include "proto/codec/packer.h"

/* One call's work so far, which is undone if a later task is invalid. */
struct submission {
    treadle_client *client;
    treadle_future **outputs;
    size_t output_count;
    VEC(uint64_t) inputs;
    VEC(const char *) arg_names;
    struct bytes args, needs;
};

/* A field that is left out is 0, so an array whose count has been forgotten looks empty. */
static bool check_count(const void *array, size_t count, const char *array_name,
                        const char *count_name, struct error *err)
{
    return !array || count > 0 ||
           fail(err, TREADLE_INVALID, "%s is set, but %s is 0: give the count, or NULL for none",
                array_name, count_name);
}

/* ---- Arguments ---- */

static bool pack_arg(msgpack_packer *pack, const treadle_arg *arg, struct error *err)
{
    pack_text(pack, arg->name);
    switch (arg->type) {
    case TREADLE_ARG_INT:
        msgpack_pack_int64(pack, arg->integer);
        return true;
    case TREADLE_ARG_FLOAT:
        msgpack_pack_double(pack, arg->real);
        return true;
    case TREADLE_ARG_STRING:
        if (!require(arg->data, "its text", err))
            return false;
        /* Only enough of a long one to break the limit is copied, here and below. */
        msgpack_pack_str_with_body(pack, arg->data, strnlen(arg->data, ARGS_LIMIT));
        return true;
    case TREADLE_ARG_BYTES:
        if (arg->size > 0 && !require(arg->data, "its data", err))
            return false;
        msgpack_pack_bin_with_body(pack, arg->data, min_u64(arg->size, ARGS_LIMIT));
        return true;
    }
    return fail(err, TREADLE_INVALID, "%d is not a treadle_arg_type", arg->type);
}

static bool pack_args(struct bytes *out, const treadle_task *task, struct error *err)
{
    out->size = 0;
    if (task->arg_count == 0)
        return true;
    if (!require(task->args, "the list of arguments", err))
        return false;

    struct packer packer;
    msgpack_packer *pack = packer_begin(&packer, out);
    msgpack_pack_map(pack, task->arg_count);
    for (size_t i = 0; i < task->arg_count; i++) {
        const treadle_arg *arg = &task->args[i];
        if (!require(arg->name, "an argument's name", err))
            return false;
        if (!pack_arg(pack, arg, err))
            return fail_within(err, "argument '%s'", arg->name);
        if (out->size > ARGS_LIMIT)
            return fail(
                err, TREADLE_INVALID,
                "argument '%s' takes the arguments past 1 MiB: put it, and make it an input",
                arg->name);
    }
    return packer_end(&packer) || fail_memory(err);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* The task would see only one of two arguments with the same name. */
static bool check_arg_names(struct submission *submission, const treadle_task *task,
                            struct error *err)
{
    if (task->arg_count < 2)
        return true;
    if (!vec_reserve(&submission->arg_names, task->arg_count))
        return fail_memory(err);
    const char **names = submission->arg_names.items;
    for (size_t i = 0; i < task->arg_count; i++)
        names[i] = task->args[i].name;
    qsort(names, task->arg_count, sizeof *names, compare_names);
    for (size_t i = 1; i < task->arg_count; i++)
        if (strcmp(names[i - 1], names[i]) == 0)
            return fail(err, TREADLE_INVALID, "argument '%s' is given twice", names[i]);
    return true;
}

/* ---- Needs ---- */

static bool check_needs(const treadle_task *task, struct error *err)
{
    if (task->worker_count > WORKER_LIST_LIMIT - (task->worker != NULL) ||
        task->resource_count > RESOURCE_LIMIT)
        return fail(err, TREADLE_INVALID, "it may name %d workers and %d resources",
                    WORKER_LIST_LIMIT, RESOURCE_LIMIT);
    if (!(task->share >= 0 && task->share <= 1))
        return fail(err, TREADLE_INVALID, "its share of a worker, %g, is not from 0 to 1",
                    task->share);
    if (task->memory > ALLOCATION_LIMIT)
        return fail(err, TREADLE_NO_MEMORY, "no worker can hold %zu bytes", task->memory);
    if (task->device > TREADLE_CPU_WORKER)
        return fail(err, TREADLE_INVALID, "%d is not a treadle_device", task->device);
    if (task->device == TREADLE_CPU_WORKER && task->fn->needs_gpu)
        return fail(err, TREADLE_INVALID, "it asks for a cpu worker, but has only a CUDA version");
    return (task->worker_count == 0 || require(task->workers, "the list of workers", err)) &&
           (task->resource_count == 0 || require(task->resources, "the list of resources", err));
}

static bool pack_needs(struct bytes *out, const treadle_task *task, struct error *err)
{
    const char *workers[WORKER_LIST_LIMIT];
    const char *resources[RESOURCE_LIMIT];
    uint64_t amounts[RESOURCE_LIMIT];
    size_t worker_count = 0;
    if (!check_needs(task, err))
        return false;

    if (task->worker && *task->worker)
        workers[worker_count++] = task->worker;
    for (size_t i = 0; i < task->worker_count; i++) {
        if (!require(task->workers[i], "a worker's name", err) ||
            !check_worker_name(task->workers[i], err))
            return false;
        workers[worker_count++] = task->workers[i];
    }
    for (size_t i = 0; i < task->resource_count; i++) {
        resources[i] = task->resources[i].name;
        amounts[i] = task->resources[i].amount;
        if (!resources[i] || strnlen(resources[i], NAME_LIMIT + 1) > NAME_LIMIT)
            return fail(err, TREADLE_INVALID, "a resource needs a name of up to %d bytes",
                        NAME_LIMIT);
    }

    out->size = 0;
    uint64_t share = task->share > 0 ? max_u64((uint64_t)(task->share * WHOLE_SHARE), 1) : 0;
    bool is_usual = !task->device && !share && worker_count + task->resource_count == 0;
    return is_usual ||
           ENCODE(out, needs, .device = task->device, .share = share,
                  .workers = {workers, worker_count},
                  .resources = {resources, task->resource_count},
                  .amounts = {amounts, task->resource_count}, .gpus = 0) ||
           fail_memory(err);
}

/* ---- Tasks ---- */

static bool check_task(const treadle_client *client, const treadle_task *task, struct error *err)
{
    if (!require(task->fn, "the function", err))
        return false;
    if (task->fn->client != client)
        return fail(err, TREADLE_INVALID, "the function is another client's");
    if (task->input_count > INPUT_LIMIT || task->output_count > OUTPUT_LIMIT)
        return fail(err, TREADLE_INVALID,
                    "it has %zu inputs and %zu outputs; the limits are %d and %d",
                    task->input_count, task->output_count, INPUT_LIMIT, OUTPUT_LIMIT);
    if (task->retries > RETRY_LIMIT || task->time_limit_ms < TREADLE_FOREVER)
        return fail(err, TREADLE_INVALID, "it may have %d retries, and no negative time limit",
                    RETRY_LIMIT);
    return check_count(task->inputs, task->input_count, "inputs", "input_count", err) &&
           check_count(task->args, task->arg_count, "args", "arg_count", err) &&
           check_count(task->workers, task->worker_count, "workers", "worker_count", err) &&
           check_count(task->resources, task->resource_count, "resources", "resource_count", err) &&
           check_worker_name(task->worker, err) &&
           (check_futures(client, task->inputs, task->input_count, err) ||
            fail_within(err, "its inputs"));
}

static bool add_task(struct submission *submission, const void *given, struct error *err)
{
    treadle_client *client = submission->client;
    treadle_task task;
    uint64_t id;
    if (!struct_read(&task, sizeof task, given, "treadle_task", err) ||
        !check_task(client, &task, err) || !pack_args(&submission->args, &task, err) ||
        !check_arg_names(submission, &task, err) || !pack_needs(&submission->needs, &task, err))
        return false;
    size_t output_count = max_u64(task.output_count, 1);
    if (!claim_ids(client, output_count, &id, err))
        return false;

    submission->inputs.count = 0;
    for (size_t i = 0; i < task.input_count; i++)
        if (!vec_push(&submission->inputs, task.inputs[i]->id))
            return fail_memory(err);
    if (!ENCODE(&client->outbox, submit, .task = id, .function = task.fn->id,
                .inputs = {submission->inputs.items, task.input_count},
                .output_count = output_count, .args = bytes_span(&submission->args),
                .needs = bytes_span(&submission->needs), .priority = (uint32_t)task.priority,
                .memory = task.memory, .retries = task.retries,
                .time_limit = min_u64(task.time_limit_ms, NEVER / MILLISECOND) * MILLISECOND,
                .cancel_if_unwanted = task.cancel_if_unwanted != 0))
        return fail_memory(err);

    for (size_t i = 0; i < output_count; i++) {
        treadle_future *future = future_create(client, id + i);
        if (!future)
            return fail_memory(err);
        submission->outputs[submission->output_count++] = future;
    }
    return true;
}

/* The caller's array has the stride of the caller's release. */
static bool add_tasks(struct submission *submission, const treadle_task *tasks, size_t count,
                      struct error *err)
{
    struct bytes *outbox = &submission->client->outbox;
    size_t start = outbox->size;
    for (size_t i = 0; i < count; i++) {
        if (add_task(submission, (const char *)tasks + i * tasks->struct_size, err))
            continue;
        outbox->size = start;
        for (size_t j = 0; j < submission->output_count; j++) {
            future_destroy(submission->outputs[j]);
            submission->outputs[j] = NULL;
        }
        return count > 1 ? fail_within(err, "cannot submit task %zu of %zu", i + 1, count)
                         : fail_within(err, "cannot submit the task");
    }
    return true;
}

treadle_status treadle_submit_many(treadle_client *client, const treadle_task *tasks, size_t count,
                                   treadle_future **outputs)
{
    struct error err;
    bool ok = check_client(client, &err) &&
              (count == 0 || (require(tasks, "the task", &err) &&
                              require(outputs, "the place for the outputs", &err)));
    if (ok) {
        struct submission submission = {client, outputs, .output_count = 0};
        lock(client);
        ok = await_room(client, &err) && add_tasks(&submission, tasks, count, &err);
        unlock_and_send(client);
        vec_free(&submission.inputs);
        vec_free(&submission.arg_names);
        bytes_free(&submission.args);
        bytes_free(&submission.needs);
    }
    return status_of(ok, &err);
}

treadle_status treadle_submit(treadle_client *client, const treadle_task *task,
                              treadle_future **outputs)
{
    return treadle_submit_many(client, task, 1, outputs);
}
