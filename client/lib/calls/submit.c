/*
 * The public calls that submit tasks. Each task is checked, given ids for its outputs, and encoded
 * straight into the outbox, so submitting needs no round trip. The lock is held for the whole call,
 * which lets an invalid task take the earlier tasks of that call back before any has been sent.
 */
#include "client/lib/base/api.h"
#include "client/lib/base/client.h"
#include "client/lib/base/future.h"
#include "client/lib/code/function.h"
#include "proto/codec/packer.h"

/* The state of one call. */
struct submission {
    treadle_client *client;
    treadle_future **outputs; /* the caller's array */
    size_t output_count;      /* of the futures that have been stored there so far */

    /* Scratch space, which each task reuses */
    VEC(uint64_t) input_ids;
    VEC(const char *) arg_names;
    struct bytes args, needs;
};

/* ---- Arguments ---- */

/* A long value is cut to ARGS_LIMIT, which is enough for the caller to find that it is too long. */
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
        if (!api_require(arg->data, "its text", err))
            return false;
        msgpack_pack_str_with_body(pack, arg->data, strnlen(arg->data, ARGS_LIMIT));
        return true;
    case TREADLE_ARG_BYTES:
        if (arg->size > 0 && !api_require(arg->data, "its data", err))
            return false;
        msgpack_pack_bin_with_body(pack, arg->data, min_u64(arg->size, ARGS_LIMIT));
        return true;
    }
    return fail(err, TREADLE_INVALID, "%d is not a treadle_arg_type", arg->type);
}

/* Replaces the contents of `out` with a msgpack map of the arguments, or with nothing. */
static bool pack_args(struct bytes *out, const treadle_task *task, struct error *err)
{
    out->size = 0;
    if (task->arg_count == 0)
        return true;
    if (!api_require(task->args, "the list of arguments", err))
        return false;

    struct packer packer;
    msgpack_packer *pack = packer_begin(&packer, out);
    msgpack_pack_map(pack, task->arg_count);
    for (size_t i = 0; i < task->arg_count; i++) {
        const treadle_arg *arg = &task->args[i];
        if (!api_require(arg->name, "an argument's name", err))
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

/* Fails if two arguments have the same name, since the task would see only one of them. */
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

static bool check_host_needs(const treadle_task *task, struct error *err)
{
    if (task->cpus > CPU_LIMIT)
        return fail(err, TREADLE_INVALID, "it asks for %zu cores; the limit is %d", task->cpus,
                    CPU_LIMIT);
    if (task->host_memory > ALLOCATION_LIMIT)
        return fail(err, TREADLE_NO_MEMORY, "no host has %zu bytes of RAM", task->host_memory);
    if (task->host_memory > 0 && task->host_memory < HOST_MEMORY_MINIMUM)
        return fail(err, TREADLE_INVALID,
                    "its host_memory is %zu bytes, but no task can run in less than 1 MiB",
                    task->host_memory);
    return true;
}

static bool check_needs(const treadle_task *task, struct error *err)
{
    size_t worker_limit = task->worker ? WORKER_LIST_LIMIT - 1 : WORKER_LIST_LIMIT;
    if (task->worker_count > worker_limit || task->resource_count > RESOURCE_LIMIT)
        return fail(err, TREADLE_INVALID, "it may name %d workers and %d resources",
                    WORKER_LIST_LIMIT, RESOURCE_LIMIT);
    bool is_valid_share = task->share >= 0 && task->share <= 1; /* which NaN is not */
    if (!is_valid_share)
        return fail(err, TREADLE_INVALID, "its share of a worker, %g, is not from 0 to 1",
                    task->share);
    if (task->memory > ALLOCATION_LIMIT)
        return fail(err, TREADLE_NO_MEMORY, "no worker can hold %zu bytes", task->memory);
    if (task->device > TREADLE_CPU_WORKER)
        return fail(err, TREADLE_INVALID, "%d is not a treadle_device", task->device);
    if (task->device == TREADLE_CPU_WORKER && task->fn->needs_gpu)
        return fail(err, TREADLE_INVALID, "it asks for a cpu worker, but has only a CUDA version");
    if (task->worker_count > 0 && !api_require(task->workers, "the list of workers", err))
        return false;
    if (task->resource_count > 0 && !api_require(task->resources, "the list of resources", err))
        return false;
    return check_host_needs(task, err);
}

/* Gathers the task's `worker` and `workers` into `names`, and stores how many there are. */
static bool list_workers(const treadle_task *task, const char **names, size_t *count,
                         struct error *err)
{
    *count = 0;
    if (task->worker && *task->worker)
        names[(*count)++] = task->worker;
    for (size_t i = 0; i < task->worker_count; i++) {
        const char *name = task->workers[i];
        if (!api_require(name, "a worker's name", err) || !api_check_worker_name(name, err))
            return false;
        names[(*count)++] = name;
    }
    return true;
}

static bool list_resources(const treadle_task *task, const char **names, uint64_t *amounts,
                           struct error *err)
{
    for (size_t i = 0; i < task->resource_count; i++) {
        names[i] = task->resources[i].name;
        amounts[i] = task->resources[i].amount;
        if (!names[i] || strnlen(names[i], NAME_LIMIT + 1) > NAME_LIMIT)
            return fail(err, TREADLE_INVALID, "a resource needs a name of up to %d bytes",
                        NAME_LIMIT);
    }
    return true;
}

/* A share in parts of WHOLE_SHARE. A tiny share must not round to 0, which means the default. */
static uint64_t share_in_parts(double share)
{
    return share > 0 ? max_u64((uint64_t)(share * WHOLE_SHARE), 1) : 0;
}

/* Replaces the contents of `out` with a `needs` message, or with nothing if the task has none. */
static bool encode_needs(struct bytes *out, const treadle_task *task, struct error *err)
{
    const char *workers[WORKER_LIST_LIMIT];
    const char *resources[RESOURCE_LIMIT];
    uint64_t amounts[RESOURCE_LIMIT];
    size_t worker_count;
    if (!check_needs(task, err) || !list_workers(task, workers, &worker_count, err) ||
        !list_resources(task, resources, amounts, err))
        return false;

    struct msg_needs needs = {
        .device = task->device,
        .share = share_in_parts(task->share),
        .workers = {workers, worker_count},
        .resources = {resources, task->resource_count},
        .amounts = {amounts, task->resource_count},
        .cpus = task->cpus,
        .host_memory = task->host_memory,
    };
    out->size = 0;
    if (message_is_empty(MSG_needs, &needs))
        return true;
    return message_encode(out, MSG_needs, &needs) || fail_memory(err);
}

/* ---- Tasks ---- */

/* A field that is left out is 0, so an array whose count was forgotten would look empty. */
static bool check_count(const void *array, size_t count, const char *array_name,
                        const char *count_name, struct error *err)
{
    if (array && count == 0)
        return fail(err, TREADLE_INVALID,
                    "%s is set, but %s is 0: give the count, or NULL for none", array_name,
                    count_name);
    return true;
}

static bool check_counts(const treadle_task *task, struct error *err)
{
    return check_count(task->inputs, task->input_count, "inputs", "input_count", err) &&
           check_count(task->args, task->arg_count, "args", "arg_count", err) &&
           check_count(task->workers, task->worker_count, "workers", "worker_count", err) &&
           check_count(task->resources, task->resource_count, "resources", "resource_count", err);
}

static bool check_task(const treadle_client *client, const treadle_task *task, struct error *err)
{
    if (!api_require(task->fn, "the function", err))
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
    if (!check_counts(task, err) || !api_check_worker_name(task->worker, err))
        return false;
    if (!futures_check(client, task->inputs, task->input_count, err))
        return fail_within(err, "its inputs");
    return true;
}

static size_t output_count_of(const treadle_task *task)
{
    return max_u64(task->output_count, 1);
}

/* Appends the `submit` message, with the arguments and needs that are in the scratch space. */
static bool encode_task(struct submission *submission, const treadle_task *task, uint64_t id,
                        struct error *err)
{
    submission->input_ids.count = 0;
    for (size_t i = 0; i < task->input_count; i++)
        if (!vec_push(&submission->input_ids, task->inputs[i]->id))
            return fail_memory(err);

    /* TREADLE_FOREVER is huge as an unsigned number, so it becomes the longest limit. */
    uint64_t time_limit_ms = min_u64(task->time_limit_ms, NEVER / MILLISECOND);
    struct msg_submit message = {
        .task = id,
        .function = task->fn->id,
        .inputs = {submission->input_ids.items, task->input_count},
        .output_count = output_count_of(task),
        .args = bytes_span(&submission->args),
        .needs = bytes_span(&submission->needs),
        .priority = (uint32_t)task->priority,
        .memory = task->memory,
        .retries = task->retries,
        .time_limit = time_limit_ms * MILLISECOND,
        .cancel_if_unwanted = task->cancel_if_unwanted != 0,
    };
    return message_encode(&submission->client->outbox, MSG_submit, &message) || fail_memory(err);
}

static bool create_outputs(struct submission *submission, uint64_t first_id, size_t count,
                           struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        treadle_future *future = future_create(submission->client, first_id + i);
        if (!future)
            return fail_memory(err);
        submission->outputs[submission->output_count++] = future;
    }
    return true;
}

static bool add_task(struct submission *submission, const void *given, struct error *err)
{
    treadle_task task;
    if (!api_read_struct(&task, sizeof task, given, "treadle_task", err))
        return false;
    if (!check_task(submission->client, &task, err))
        return false;
    if (!pack_args(&submission->args, &task, err) || !check_arg_names(submission, &task, err))
        return false;
    if (!encode_needs(&submission->needs, &task, err))
        return false;

    uint64_t id; /* of the task, and of its first output */
    size_t output_count = output_count_of(&task);
    if (!client_allocate_ids(submission->client, output_count, &id, err))
        return false;
    if (!encode_task(submission, &task, id, err))
        return false;
    return create_outputs(submission, id, output_count, err);
}

/* Takes back the call's messages and futures. `outbox_size` is the size from before the call. */
static void roll_back(struct submission *submission, size_t outbox_size)
{
    submission->client->outbox.size = outbox_size;
    for (size_t i = 0; i < submission->output_count; i++) {
        future_destroy(submission->outputs[i]);
        submission->outputs[i] = NULL;
    }
}

static bool add_tasks(struct submission *submission, const treadle_task *tasks, size_t count,
                      struct error *err)
{
    size_t outbox_size = submission->client->outbox.size;
    for (size_t i = 0; i < count; i++) {
        /* The program may have been compiled against a release whose struct has another size. */
        const void *task = (const char *)tasks + i * tasks->struct_size;
        if (add_task(submission, task, err))
            continue;
        roll_back(submission, outbox_size);
        if (count == 1)
            return fail_within(err, "cannot submit the task");
        return fail_within(err, "cannot submit task %zu of %zu", i + 1, count);
    }
    return true;
}

static bool submit_tasks(treadle_client *client, const treadle_task *tasks, size_t count,
                         treadle_future **outputs, struct error *err)
{
    if (!client_check(client, err))
        return false;
    if (count > 0 && !api_require(tasks, "the task", err))
        return false;
    if (count > 0 && !api_require(outputs, "the place for the outputs", err))
        return false;

    struct submission submission = {.client = client, .outputs = outputs};
    client_lock(client);
    bool ok = client_await_room(client, err) && add_tasks(&submission, tasks, count, err);
    client_unlock_and_send(client);

    vec_free(&submission.input_ids);
    vec_free(&submission.arg_names);
    bytes_free(&submission.args);
    bytes_free(&submission.needs);
    return ok;
}

treadle_status treadle_submit_many(treadle_client *client, const treadle_task *tasks, size_t count,
                                   treadle_future **outputs)
{
    struct error err;
    return api_finish(submit_tasks(client, tasks, count, outputs, &err), &err);
}

treadle_status treadle_submit(treadle_client *client, const treadle_task *task,
                              treadle_future **outputs)
{
    return treadle_submit_many(client, task, 1, outputs);
}
