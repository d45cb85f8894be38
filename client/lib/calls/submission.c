/*
 * Each task is checked, given ids for its outputs, and encoded straight into the outbox, so
 * submitting needs no round trip.
 */
#include "client/lib/calls/submission.h"

#include "client/lib/base/api.h"
#include "client/lib/base/client.h"
#include "client/lib/base/future.h"
#include "client/lib/code/function.h"
#include "proto/codec/packer.h"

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
    if (task->ranks > RANK_LIMIT)
        return fail(err, TREADLE_INVALID, "it has %zu ranks; the limit is %d", task->ranks,
                    RANK_LIMIT);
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
        .ranks = task->ranks,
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

/* A call runs where its actor is, and only once. */
static bool check_call(const treadle_client *client, const treadle_task *task, struct span needs,
                       struct error *err)
{
    if (!futures_check(client, &task->actor, 1, err))
        return fail_within(err, "its actor");
    if (needs.size > 0 || task->priority || task->retries || task->time_limit_ms > 0)
        return fail(err, TREADLE_INVALID,
                    "a call of an actor has no needs, priority, retries or time limit of its own");
    return true;
}

static bool check_depth(const treadle_client *client, struct error *err)
{
    if (client->nesting.task.attempt && client->nesting.task.depth >= DEPTH_LIMIT)
        return fail(err, TREADLE_INVALID, "tasks may be nested only %d deep", DEPTH_LIMIT);
    return true;
}

bool submission_read_task(struct submission *submission, const void *given, treadle_task *task,
                          struct error *err)
{
    const treadle_client *client = submission->client;
    if (!api_read_struct(task, sizeof *task, given, "treadle_task", err) ||
        !check_task(client, task, err))
        return false;
    if (!pack_args(&submission->args, task, err) || !check_arg_names(submission, task, err))
        return false;
    if (!encode_needs(&submission->needs, task, err))
        return false;
    if (task->actor ? !check_call(client, task, bytes_span(&submission->needs), err)
                    : !check_depth(client, err))
        return false;

    submission->input_ids.count = 0;
    for (size_t i = 0; i < task->input_count; i++)
        if (!vec_push(&submission->input_ids, task->inputs[i]->id))
            return fail_memory(err);
    return true;
}

/* A subtask goes before its parent's siblings, so that a recursion is worked off depth first. */
static void nest_in(const struct parent_task *parent, struct msg_submit *message)
{
    int64_t priority = (int64_t)(int32_t)message->priority + parent->priority + 1;
    message->priority = (uint32_t)(priority > INT32_MAX   ? INT32_MAX
                                   : priority < INT32_MIN ? INT32_MIN
                                                          : priority);
    message->depth = min_u64(parent->depth + 1, DEPTH_LIMIT);
    if (message->actor && !message->is_life)
        message->parent = parent->attempt;
}

bool submission_add_task(struct submission *submission, const treadle_task *task,
                         struct msg_submit *message, struct error *err)
{
    treadle_client *client = submission->client;
    message->output_count = max_u64(task->output_count, 1);
    if (!client_allocate_ids(client, message->output_count, &message->task, err))
        return false;
    if (task->ranks > 0 && message->rank == 0)
        message->group = message->task;

    message->function = task->fn->id;
    message->inputs = (struct numbers){submission->input_ids.items, task->input_count};
    message->args = bytes_span(&submission->args);
    message->needs = bytes_span(&submission->needs);
    message->priority = (uint32_t)task->priority;
    message->memory = task->memory;
    message->retries = task->retries;
    /* TREADLE_FOREVER is huge as an unsigned number, so it becomes the longest limit. */
    message->time_limit = min_u64(task->time_limit_ms, NEVER / MILLISECOND) * MILLISECOND;
    message->cancel_if_unwanted = task->cancel_if_unwanted != 0;
    if (client->nesting.task.attempt)
        nest_in(&client->nesting.task, message);
    return message_encode(&client->outbox, MSG_submit, message) || fail_memory(err);
}

bool submission_add_outputs(struct submission *submission, uint64_t first_id, size_t count,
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

/* ---- The call ---- */

bool submission_begin(struct submission *submission, treadle_client *client,
                      treadle_future **outputs, struct error *err)
{
    client_lock(client);
    bool has_room = client_await_room(client, err);
    *submission = (struct submission){
        .client = client, .outputs = outputs, .outbox_size = client->outbox.size};
    return has_room;
}

static void roll_back(struct submission *submission)
{
    submission->client->outbox.size = submission->outbox_size;
    for (size_t i = 0; i < submission->output_count; i++) {
        future_destroy(submission->outputs[i]);
        submission->outputs[i] = NULL;
    }
}

bool submission_end(struct submission *submission, bool is_ok)
{
    if (!is_ok)
        roll_back(submission);
    client_unlock_and_send(submission->client);
    vec_free(&submission->input_ids);
    vec_free(&submission->arg_names);
    bytes_free(&submission->args);
    bytes_free(&submission->needs);
    return is_ok;
}
