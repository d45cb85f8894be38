/*
 * A buffer is collected once it has an outcome, its client has released it, and no unfinished task
 * reads it. A task's record lasts until it has ended and all its outputs are collected.
 */
#include "scheduler/core/state.h"

/* ---- Collecting ---- */

static void task_unreference(struct task *task)
{
    if (--task->references == 0) {
        list_remove(&task->client_entry);
        free(task);
    }
}

static void failure_unreference(struct failure *failure)
{
    if (failure && --failure->references == 0) {
        free(failure->function);
        free(failure->worker);
        free(failure->message);
        free(failure);
    }
}

static void collect_if_unwanted(struct scheduler *scheduler, struct buffer *buffer)
{
    if (buffer->state == BUFFER_PENDING || buffer->state == BUFFER_COLLECTED || buffer->is_held ||
        !list_is_empty(&buffer->consumers))
        return;
    replicas_drop(scheduler, buffer);
    map_remove(&scheduler->buffers, buffer_id(buffer));
    span_free(buffer->layout);
    span_free(buffer->value);
    failure_unreference(buffer->failure);
    buffer->state = BUFFER_COLLECTED;
    task_unreference(buffer->task);
}

void buffer_release(struct scheduler *scheduler, struct buffer *buffer)
{
    buffer->is_held = false;
    collect_if_unwanted(scheduler, buffer);
}

/* The last step of every task, once its outputs have their outcome. It may free the task. */
static void conclude(struct scheduler *scheduler, struct task *task)
{
    for (uint32_t i = 0; i < task->input_count; i++) {
        list_remove(&task->inputs[i].entry);
        collect_if_unwanted(scheduler, task->inputs[i].buffer);
    }
    free(task->inputs);
    span_free(task->args);
    for (uint32_t i = 0; i < task->output_count; i++)
        collect_if_unwanted(scheduler, &task->outputs[i]);
    scheduler->unfinished_count--;
    task_unreference(task);
}

/* ---- Succeeding ---- */

bool buffer_check_description(uint64_t size, struct span layout, struct span value,
                              struct error *err)
{
    if (layout.size > LAYOUT_LIMIT || value.size > INLINE_LIMIT ||
        (value.size > 0 && value.size != size))
        return fail(err, TREADLE_PROTOCOL, "a buffer's layout or inline value has a wrong size");
    return true;
}

void buffer_describe(struct buffer *buffer, uint64_t size, struct span layout, struct span value)
{
    span_free(buffer->layout);
    span_free(buffer->value);
    buffer->size = size;
    buffer->layout = must_copy(layout);
    buffer->value = must_copy(value);
}

void task_succeed(struct scheduler *scheduler, struct task *task)
{
    task->state = TASK_ENDED;
    for (uint32_t i = 0; i < task->output_count; i++) {
        struct buffer *buffer = &task->outputs[i];
        buffer->state = BUFFER_READY;
        if (buffer->is_held)
            buffer_announce(scheduler, buffer, &task->client->peer);
        list_each(edge, &buffer->consumers, struct edge, entry) {
            struct task *consumer = edge->consumer;
            bool may_follow = !task->function && --consumer->unplaced == 0;
            if (--consumer->missing == 0 || may_follow)
                placement_consider(scheduler, consumer);
        }
    }
    conclude(scheduler, task);
}

/* ---- Failing ---- */

static struct failure *failure_create(const struct task *task, const struct worker *worker,
                                      const struct error *cause)
{
    struct failure *failure = NEW(struct failure);
    *failure = (struct failure){
        .references = 1,
        .status = cause->status,
        .task = task->id,
        .function = must_copy_text(task->function ? task->function->definition.message.name : ""),
        .worker = must_copy_text(worker ? worker->peer.name : ""),
        .message = must_copy_text(cause->message),
    };
    return failure;
}

static void doom(struct scheduler *scheduler, struct task *task, struct list *doomed)
{
    if (task->state == TASK_ENDED)
        return;
    if (task->attempt)
        attempt_revoke(scheduler, task->attempt);
    task->state = TASK_ENDED;
    list_move_back(doomed, &task->queue_entry);
}

static void spoil(struct scheduler *scheduler, struct buffer *buffer, struct failure *failure,
                  struct list *doomed)
{
    buffer->state = BUFFER_FAILED;
    buffer->failure = failure;
    failure->references++;
    list_each(edge, &buffer->consumers, struct edge, entry)
        doom(scheduler, edge->consumer, doomed);
    replicas_drop(scheduler, buffer);
    if (buffer->is_held)
        SEND(scheduler, &buffer->task->client->peer, failed, buffer_id(buffer), failure->status,
             failure->task, failure->function, failure->worker, failure->message);
}

/* With a work list, since a chain of dependents may be millions long. Takes one reference. */
static void spread(struct scheduler *scheduler, struct failure *failure, struct list *doomed)
{
    for (struct task *task; (task = list_pop(doomed, struct task, queue_entry));) {
        for (uint32_t i = 0; i < task->output_count; i++)
            spoil(scheduler, &task->outputs[i], failure, doomed);
        conclude(scheduler, task);
    }
    failure_unreference(failure);
}

static void fail_with(struct scheduler *scheduler, struct task *task, struct failure *failure)
{
    struct list doomed;
    list_init(&doomed);
    doom(scheduler, task, &doomed);
    spread(scheduler, failure, &doomed);
}

void task_fail(struct scheduler *scheduler, struct task *task, const struct worker *worker,
               treadle_status status, const char *format, ...)
{
    struct error cause;
    va_list arguments;
    va_start(arguments, format);
    error_vset(&cause, status, format, arguments);
    va_end(arguments);
    fail_with(scheduler, task, failure_create(task, worker, &cause));
}

void buffer_lose(struct scheduler *scheduler, struct buffer *buffer, const struct worker *worker)
{
    struct error cause;
    error_set(&cause, TREADLE_LOST, "the worker left with the only copy of the data");
    struct failure *failure = failure_create(buffer->task, worker, &cause);
    struct list doomed;
    list_init(&doomed);
    spoil(scheduler, buffer, failure, &doomed);
    spread(scheduler, failure, &doomed);
}

void tasks_remove(struct scheduler *scheduler, struct client *client)
{
    /* Failing one task can free others, so all are held until the end. */
    list_each(task, &client->tasks, struct task, client_entry) {
        task->references++;
        for (uint32_t i = 0; i < task->output_count; i++)
            buffer_release(scheduler, &task->outputs[i]);
    }
    list_each(task, &client->tasks, struct task, client_entry)
        if (task->state != TASK_ENDED)
            task_fail(scheduler, task, NULL, TREADLE_CANCELLED, "its client has left");
    list_each(task, &client->tasks, struct task, client_entry)
        task_unreference(task);
}

/* ---- Submitting ---- */

static struct task *task_create(struct scheduler *scheduler, struct client *client, uint64_t id,
                                uint32_t output_count)
{
    struct task *task = must_alloc(sizeof *task + output_count * sizeof *task->outputs);
    task->id = id;
    task->client = client;
    task->output_count = output_count;
    task->references = output_count + 1;
    list_init(&task->queue_entry);
    list_push_back(&client->tasks, &task->client_entry);
    for (uint32_t i = 0; i < output_count; i++) {
        struct buffer *buffer = &task->outputs[i];
        *buffer = (struct buffer){.task = task, .is_held = true};
        list_init(&buffer->consumers);
        list_init(&buffer->replicas);
        must(map_put(&scheduler->buffers, id + i, buffer));
    }
    scheduler->unfinished_count++;
    return task;
}

/* False if that has failed the task. */
static bool restrict_to(struct scheduler *scheduler, struct task *task, const char *name)
{
    if (!*name)
        return true;
    const struct worker *worker = worker_by_name(scheduler, name);
    if (worker)
        task->only_on = worker->peer.id;
    else
        task_fail(scheduler, task, NULL, TREADLE_NOT_FOUND, "no worker is named '%s'", name);
    return worker != NULL;
}

/* Returns the failure of the first input that has failed, if any has. */
static struct failure *connect_inputs(struct scheduler *scheduler, struct task *task,
                                      struct numbers ids)
{
    struct failure *failure = NULL;
    task->input_count = ids.count;
    task->inputs = ids.count ? must_alloc(ids.count * sizeof *task->inputs) : NULL;
    for (size_t i = 0; i < ids.count; i++) {
        struct buffer *buffer = map_get(&scheduler->buffers, ids.items[i]);
        task->inputs[i] = (struct edge){.buffer = buffer, .consumer = task};
        list_push_back(&buffer->consumers, &task->inputs[i].entry);
        task->missing += buffer->state == BUFFER_PENDING;
        task->unplaced += buffer->state == BUFFER_PENDING && !buffer->task->attempt;
        failure = failure ? failure : buffer->failure;
    }
    return failure;
}

static bool check_submit(const struct scheduler *scheduler, const struct client *client,
                         const struct msg_submit *submit, struct error *err)
{
    if (submit->output_count == 0 || submit->output_count > OUTPUT_LIMIT ||
        submit->inputs.count > INPUT_LIMIT || submit->args.size > ARGS_LIMIT)
        return fail(err, TREADLE_PROTOCOL, "a task's inputs, outputs or arguments break a limit");
    if (owner_of_id(submit->function) != client->peer.id ||
        !map_get(&scheduler->functions, submit->function))
        return fail(err, TREADLE_PROTOCOL, "a task's function has not been defined");
    for (size_t i = 0; i < submit->inputs.count; i++)
        if (!held_buffer(scheduler, client, submit->inputs.items[i]))
            return fail(err, TREADLE_PROTOCOL, "a task's input is not a buffer of its client's");
    return true;
}

bool task_submit(struct scheduler *scheduler, struct client *client,
                 const struct msg_submit *submit, struct error *err)
{
    if (!check_submit(scheduler, client, submit, err) ||
        !client_claim_ids(client, submit->task, submit->output_count, err))
        return false;

    struct task *task = task_create(scheduler, client, submit->task, submit->output_count);
    task->function = map_get(&scheduler->functions, submit->function);
    task->args = must_copy(submit->args);
    struct failure *inherited = connect_inputs(scheduler, task, submit->inputs);
    if (inherited) {
        inherited->references++;
        fail_with(scheduler, task, inherited);
    } else if (restrict_to(scheduler, task, submit->worker)) {
        placement_consider(scheduler, task);
    }
    return true;
}

bool task_put(struct scheduler *scheduler, struct client *client, const struct msg_put *put,
              struct error *err)
{
    if (!buffer_check_description(put->size, put->layout, put->value, err) ||
        !client_claim_ids(client, put->buffer, 1, err))
        return false;

    struct task *task = task_create(scheduler, client, put->buffer, 1);
    buffer_describe(task->outputs, put->size, put->layout, put->value);
    if (!restrict_to(scheduler, task, put->worker))
        return true;
    if (buffer_is_inline(task->outputs)) {
        task_succeed(scheduler, task);
    } else {
        task->state = TASK_QUEUED;
        list_push_back(&scheduler->put_queue, &task->queue_entry);
    }
    return true;
}

struct buffer *held_buffer(const struct scheduler *scheduler, const struct client *client,
                           uint64_t id)
{
    struct buffer *buffer = map_get(&scheduler->buffers, id);
    return buffer && buffer->is_held && buffer->task->client == client ? buffer : NULL;
}
