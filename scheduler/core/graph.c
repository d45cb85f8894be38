/*
 * A buffer is collected once it has an outcome, its client has released it, it has no alias, and no
 * unfinished task reads it. A task's record lasts until all its outputs are collected, and no task
 * in the lineage has read them. A put with replicas keeps its data for that long too.
 */
#include "scheduler/core/jobs.h"
#include "scheduler/monitor/monitor.h"

/* ---- Collecting ---- */

void task_strip(struct task *task)
{
    free(task->inputs);
    span_free(task->args);
    kind_release(task->kind);
    task->inputs = NULL;
    task->input_count = 0;
    task->args = (struct span){0};
    task->kind = NULL;
}

static void task_free(struct scheduler *scheduler, struct task *task)
{
    for (struct buffer *output = task->outputs; output < task->outputs + task->output_count;
         output++) {
        span_free(output->layout);
        span_free(output->value);
        failure_release(output->failure);
    }
    put_discard_copy(scheduler, task);
    scheduler->record_count--;
    list_remove(&task->queue_entry);
    list_remove(&task->client_entry);
    free(task);
}

static bool is_referred_to(const struct buffer *buffer)
{
    return buffer->is_held || !list_is_empty(&buffer->consumers) ||
           !list_is_empty(&buffer->aliases);
}

/* It goes on from where it last stopped, so releasing all the outputs takes linear time. */
static bool has_wanted_output(struct task *task)
{
    for (uint32_t i = 0; i < task->output_count; i++) {
        if (is_referred_to(&task->outputs[task->wanted_output]))
            return true;
        task->wanted_output = (task->wanted_output + 1) % task->output_count;
    }
    return false;
}

/* One that is being made again goes on if its failure would spoil the lineage of others. */
static void cancel_if_unwanted(struct scheduler *scheduler, struct task *task)
{
    bool has_retained_readers = task->references > task->output_count + 1;
    if (task->cancel_if_unwanted && !has_retained_readers && !has_wanted_output(task))
        task_fail(scheduler, task, NULL, TREADLE_CANCELLED, "nothing wants its outputs");
}

void buffer_collect_if_unwanted(struct scheduler *scheduler, struct buffer *buffer)
{
    if (buffer->state == BUFFER_COLLECTED || is_referred_to(buffer))
        return;
    if (buffer->state == BUFFER_PENDING) {
        cancel_if_unwanted(scheduler, buffer->task);
        return;
    }
    struct task *task = buffer->task;
    if (task->references > 1 && buffer->state == BUFFER_READY && stays_for_lineage(buffer))
        return;
    replicas_drop(scheduler, buffer);
    id_map_remove(&scheduler->buffers, buffer_id(buffer));
    buffer->state = BUFFER_COLLECTED;
    if (task->references > 1)
        put_spare_copy(scheduler, task);
    task_unreference(scheduler, task);
}

void task_unreference(struct scheduler *scheduler, struct task *task)
{
    task->references--;
    if (task->state != TASK_ENDED)
        cancel_if_unwanted(scheduler, task);
    else if (task->references == 1 && stays_for_lineage(task->outputs))
        buffer_collect_if_unwanted(scheduler, task->outputs);
    else if (task->references == 0 && task->is_retained)
        lineage_forget(scheduler, task);
    else if (task->references == 0)
        task_free(scheduler, task);
}

struct buffer *held_buffer(const struct scheduler *scheduler, const struct client *client,
                           uint64_t id)
{
    struct buffer *buffer = id_map_get(&scheduler->buffers, id);
    if (buffer)
        return buffer->is_held && buffer->task->client == client ? buffer : NULL;
    const struct alias *alias = map_get(&client->aliases, id);
    return alias ? alias->buffer : NULL;
}

void buffer_release(struct scheduler *scheduler, struct client *client, uint64_t id)
{
    struct alias *alias = map_remove(&client->aliases, id);
    struct buffer *buffer = held_buffer(scheduler, client, id);
    if (alias)
        alias_remove(scheduler, alias);
    if (buffer) {
        buffer->is_held = false;
        buffer_collect_if_unwanted(scheduler, buffer);
    }
}

static void disconnect_input(struct scheduler *scheduler, struct edge *edge)
{
    struct buffer *buffer = edge->buffer;
    bool was_next = buffer->consumers.next == &edge->entry;
    consumer_leave(scheduler, edge);
    if (was_next && (buffer->is_held || !list_is_empty(&buffer->consumers)))
        buffer_forecast(scheduler, buffer);
    buffer_collect_if_unwanted(scheduler, buffer);
}

void task_conclude(struct scheduler *scheduler, struct task *task)
{
    step_on_concluded(scheduler, task);
    monitor_on_concluded(scheduler, task);
    if (task->kind)
        demand_remove(scheduler, task->kind);
    for (uint32_t i = 0; i < min_u64(task->input_count, 4); i++)
        prefetch(task->inputs[i].buffer, sizeof(struct buffer));
    bool is_retained = lineage_retain(scheduler, task);
    for (uint32_t i = 0; i < task->input_count; i++)
        disconnect_input(scheduler, &task->inputs[i]);
    if (!is_retained)
        task_strip(task);
    for (uint32_t i = 0; i < task->output_count; i++)
        buffer_collect_if_unwanted(scheduler, &task->outputs[i]);
    if (task->client && --task->client->unfinished_count == 0)
        scheduler->busy_clients--;
    scheduler->unfinished_count--;
    task_unreference(scheduler, task);
}

void task_abandon(struct scheduler *scheduler, struct task *task)
{
    task_fail(scheduler, task, NULL, TREADLE_CANCELLED, "its client has left");
    lineage_forget(scheduler, task);
    put_discard_copy(scheduler, task);
    task->is_being_put = false;
    list_move_back(&scheduler->orphans, &task->client_entry);
    task->client = NULL;
    task->function = NULL;
    task->references++;
    for (uint32_t i = 0; i < task->output_count; i++) {
        task->outputs[i].is_held = false;
        buffer_collect_if_unwanted(scheduler, &task->outputs[i]);
    }
    task_unreference(scheduler, task);
}

/* ---- Succeeding ---- */

bool buffer_check_description(uint64_t size, struct span layout, struct span value,
                              struct error *err)
{
    if (size > ALLOCATION_LIMIT || layout.size > LAYOUT_LIMIT || value.size > INLINE_LIMIT ||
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

void output_describe(struct scheduler *scheduler, struct buffer *buffer, uint64_t size,
                     struct span layout, struct span value)
{
    if (size + layout.size + buffer->size + buffer->layout.size == 0)
        return;
    buffer_describe(buffer, size, layout, value);
    RECORD(scheduler, described, .buffer = buffer_id(buffer), .size = size, .layout = layout,
           .value = value);
}

void task_succeed(struct scheduler *scheduler, struct task *task)
{
    RECORD(scheduler, succeeded, .task = task->id);
    dequeue(scheduler, task);
    task->state = TASK_ENDED;
    for (uint32_t i = 0; i < task->output_count; i++) {
        struct buffer *buffer = &task->outputs[i];
        buffer->state = BUFFER_READY;
        if (task->replicas > 1 && !buffer_is_inline(buffer))
            replicas_top_up(scheduler, buffer);
        else
            buffer_tell_holders(scheduler, buffer);
        if (!list_is_empty(&buffer->consumers))
            buffer_forecast(scheduler, buffer);
    }
    for (uint32_t i = task->output_count; i-- > 0;)
        consumers_tell(scheduler, &task->outputs[i]);
    task_conclude(scheduler, task);
}

/* ---- Submitting ---- */

void task_open(struct scheduler *scheduler, struct task *task)
{
    task->state = TASK_WAITING;
    task->references++;
    if (task->client && task->client->unfinished_count++ == 0 && ++scheduler->busy_clients == 2)
        scheduler->contested_since = scheduler->now;
    scheduler->unfinished_count++;
}

struct task *task_create(struct scheduler *scheduler, struct client *client, uint64_t id,
                         uint32_t output_count)
{
    struct task *task = must_alloc(sizeof *task + output_count * sizeof *task->outputs);
    task->id = id;
    task->place = ++scheduler->task_count;
    task->client = client;
    task->output_count = output_count;
    task->references = output_count;
    list_init(&task->queue_entry);
    list_push_back(client ? &client->tasks : &scheduler->orphans, &task->client_entry);
    for (uint32_t i = 0; i < output_count; i++) {
        struct buffer *buffer = &task->outputs[i];
        buffer->task = task;
        buffer->is_held = true;
        list_init(&buffer->consumers);
        list_init(&buffer->aliases);
        list_init(&buffer->replicas);
        must(id_map_put(&scheduler->buffers, id + i, buffer));
    }
    scheduler->record_count++;
    task_open(scheduler, task);
    return task;
}

/* Where a buffer is, or is being made, if it takes up memory there. */
static struct worker *site_of(const struct buffer *buffer)
{
    if (buffer->task->attempt)
        return buffer->task->attempt->worker;
    return buffer->origin && !buffer_is_inline(buffer) ? buffer->origin->worker : NULL;
}

void task_connect(struct scheduler *scheduler, struct task *task)
{
    struct failure *failure = NULL;
    struct worker *site = NULL; /* of an input that has been waiting for a first reader */
    task->missing = task->unplaced = task->pulled = 0;
    for (size_t i = 0; i < task->input_count; i++) {
        struct buffer *buffer = task->inputs[i].buffer;
        bool is_first = list_is_empty(&buffer->consumers);
        struct edge *edge = &task->inputs[i];
        *edge = (struct edge){.buffer = buffer, .consumer = task};
        list_push_back(&buffer->consumers, &edge->entry);
        task->missing += edge->is_missing = buffer->state == BUFFER_PENDING;
        task->unplaced += edge->is_unplaced = edge->is_missing && !buffer->task->attempt;
        if (buffer->state == BUFFER_FAILED && !failure)
            failure = buffer->failure;
        if (is_first)
            buffer_forecast(scheduler, buffer);
        if (is_first && !site)
            site = site_of(buffer);
    }
    if (failure)
        task_inherit_failure(scheduler, task, failure);
    else if (site)
        placement_pull(scheduler, task, site);
}

bool submit_check_limits(const struct msg_submit *submit, struct error *err)
{
    if (submit->output_count == 0 || submit->output_count > OUTPUT_LIMIT ||
        submit->inputs.count > INPUT_LIMIT || submit->args.size > ARGS_LIMIT ||
        submit->memory > ALLOCATION_LIMIT || submit->retries > RETRY_LIMIT)
        return fail(err, TREADLE_PROTOCOL, "a task's inputs, outputs or arguments break a limit");
    return true;
}

static bool check_submit(const struct scheduler *scheduler, const struct client *client,
                         const struct msg_submit *submit, struct error *err)
{
    if (!submit_check_limits(submit, err))
        return false;
    if (owner_of_id(submit->function) != client->peer.id ||
        !map_get(&scheduler->functions, submit->function))
        return fail(err, TREADLE_PROTOCOL, "a task's function has not been defined");
    for (size_t i = 0; i < submit->inputs.count; i++)
        if (!held_buffer(scheduler, client, submit->inputs.items[i]))
            return fail(err, TREADLE_PROTOCOL, "a task's input is not a buffer of its client's");
    return true;
}

struct task *task_add(struct scheduler *scheduler, struct client *client, struct kind *kind,
                      const struct msg_submit *submit)
{
    struct task *task = task_create(scheduler, client, submit->task, submit->output_count);
    task->function = map_get(&scheduler->functions, submit->function);
    task->kind = kind;
    demand_add(scheduler, kind);
    monitor_on_opened(scheduler, task);
    task->args = must_copy(submit->args);
    task->priority = (int32_t)submit->priority;
    task->footprint = task->memory = submit->memory;
    task->retries = submit->retries;
    task->time_limit = submit->time_limit;
    task->runs_once = submit->runs_once;
    task->cancel_if_unwanted = submit->cancel_if_unwanted;
    task->input_count = submit->inputs.count;
    task->inputs = task->input_count ? must_alloc(task->input_count * sizeof *task->inputs) : NULL;
    for (size_t i = 0; i < task->input_count; i++) {
        struct buffer *input = id_map_get(&scheduler->buffers, submit->inputs.items[i]);
        task->inputs[i].buffer =
            input ? input : held_buffer(scheduler, client, submit->inputs.items[i]);
    }
    task_connect(scheduler, task);
    if (placement_check_size(scheduler, task))
        placement_consider(scheduler, task, BACK);
    return task;
}

bool task_submit(struct scheduler *scheduler, struct client *client,
                 const struct msg_submit *submit, struct error *err)
{
    if (!check_submit(scheduler, client, submit, err) ||
        !client_claim_ids(client, submit->task, submit->output_count, err))
        return false;
    struct function *function = map_get(&scheduler->functions, submit->function);
    struct kind *kind = kind_for(scheduler, client, function, submit, err);
    if (kind)
        task_refuse_if_unrecorded(scheduler, task_add(scheduler, client, kind, submit));
    return kind != NULL;
}
