/* A task's inputs exist in the graph before it does, so the graph can have no cycle. */
#include "scheduler/core/tasks/submit.h"

#include "proto/messages/ids.h"
#include "scheduler/core/data/updates.h"
#include "scheduler/core/graph/failing.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/alias.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/replica.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/client_stats.h"
#include "scheduler/core/tasks/actors.h"
#include "scheduler/core/tasks/demands.h"
#include "scheduler/core/tasks/placement.h"
#include "scheduler/core/tasks/pull.h"

#include <assert.h>

/* ---- Connecting ---- */

/* Returns the worker on which a buffer is being made or takes up memory, or NULL. */
static struct worker *location_of(const struct buffer *buffer)
{
    if (buffer->task->attempt)
        return buffer->task->attempt->worker;
    return buffer->origin && !buffer_is_inline(buffer) ? buffer->origin->worker : NULL;
}

static void connect_edge(struct task *task, struct edge *edge)
{
    struct buffer *input = edge->buffer;
    assert(input->state != BUFFER_COLLECTED);
    edge->consumer = task;
    edge->is_missing = input->state == BUFFER_PENDING;
    edge->is_unplaced = edge->is_missing && !input->task->attempt;
    list_push_back(&input->consumers, &edge->entry);
    if (edge->is_missing)
        task->missing_count++;
    if (edge->is_unplaced)
        task->unplaced_count++;
}

void submit_connect_inputs(struct scheduler *scheduler, struct task *task)
{
    struct failure *failure = NULL;
    struct worker *location = NULL; /* of an input that has been waiting for a first consumer */
    task->missing_count = 0;
    task->unplaced_count = 0;
    task->pull_cursor = 0;
    for (uint32_t i = 0; i < task->input_count; i++) {
        struct buffer *input = task->inputs[i].buffer;
        bool is_first_consumer = list_is_empty(&input->consumers);
        connect_edge(task, &task->inputs[i]);
        if (input->state == BUFFER_FAILED && !failure)
            failure = input->failure;
        if (is_first_consumer)
            updates_forecast_to_holders(scheduler, input);
        if (is_first_consumer && !location)
            location = location_of(input);
    }

    if (failure)
        fail_task_with(scheduler, task, failure);
    else if (location)
        pull_producers(scheduler, task, location);
}

/* ---- Adding ---- */

/* A snapshot names an input by the buffer's own id, even if another client has made it. */
static struct buffer *find_input(const struct scheduler *scheduler, const struct client *client,
                                 uint64_t id)
{
    struct buffer *buffer = buffer_by_id(scheduler, id);
    return buffer ? buffer : alias_resolve(scheduler, client, id);
}

/* Returns the task whose output is the handle that `submit` names, or NULL if it names none. */
static const struct task *find_handle(const struct scheduler *scheduler,
                                      const struct client *client, const struct msg_submit *submit)
{
    const struct buffer *buffer =
        submit->actor ? find_input(scheduler, client, submit->actor) : NULL;
    return buffer ? buffer->task : NULL;
}

/* A call has no needs of its own, but its class says on what it runs. */
struct task_class *submit_find_class(const struct scheduler *scheduler, struct client *client,
                                     struct function *function, const struct msg_submit *submit,
                                     struct error *err)
{
    const struct task *handle = submit->is_life ? NULL : find_handle(scheduler, client, submit);
    if (!handle)
        return task_class_for_submit(scheduler, client, function, submit, err);
    bool is_cpu_task = handle->actor && handle->actor->is_cpu_task;
    return task_class_for_device(client, is_cpu_task ? TREADLE_CPU_WORKER : TREADLE_ANY_DEVICE);
}

static void add_to_group_and_actor(struct scheduler *scheduler, struct task *task,
                                   const struct msg_submit *submit)
{
    bool is_rank = task->task_class->needs.ranks > 0;
    task->is_unrepeatable = is_rank;
    bool is_too_late = is_rank && !group_add_rank(scheduler, task, submit->group, submit->rank);

    const struct task *handle = find_handle(scheduler, task->client, submit);
    if (handle || submit->is_life)
        actors_add_task(scheduler, task, handle, submit);
    if (is_too_late) /* only now, so that its actor fails too */
        fail_task(scheduler, task, NULL, TREADLE_CANCELLED, "its group has ended");
    if (submit->is_life) /* its client has the handle instead */
        task->outputs->is_held = false;
}

struct task *submit_checked_task(struct scheduler *scheduler, struct client *client,
                                 struct task_class *task_class, const struct msg_submit *submit)
{
    struct task *task = task_create(scheduler, client, submit->task, submit->output_count);
    task->function = function_by_id(scheduler, submit->function);
    task->task_class = task_class;
    task->args = must_copy(submit->args);
    task->priority = (int32_t)submit->priority;
    task->memory = submit->memory;
    task->footprint = submit->memory;
    task->retries_left = submit->retries;
    task->time_limit = submit->time_limit;
    task->runs_once = submit->runs_once;
    task->cancel_if_unwanted = submit->cancel_if_unwanted;
    task->depth = submit->depth;
    demands_add(scheduler, task_class);
    client_stats_on_opened(scheduler, task);

    task->input_count = submit->inputs.count;
    if (task->input_count > 0)
        task->inputs = must_alloc(task->input_count * sizeof *task->inputs);
    for (uint32_t i = 0; i < task->input_count; i++)
        task->inputs[i].buffer = find_input(scheduler, client, submit->inputs.items[i]);
    add_to_group_and_actor(scheduler, task, submit);
    submit_connect_inputs(scheduler, task);
    if (placement_check_size(scheduler, task))
        placement_consider(scheduler, task, QUEUE_BACK);
    return task;
}

/* ---- Checking ---- */

bool submit_check_limits(const struct msg_submit *submit, struct error *err)
{
    if (submit->output_count == 0 || submit->output_count > OUTPUT_LIMIT ||
        submit->inputs.count > INPUT_LIMIT || submit->args.size > ARGS_LIMIT ||
        submit->memory > ALLOCATION_LIMIT || submit->retries > RETRY_LIMIT ||
        submit->depth > DEPTH_LIMIT)
        return fail(err, TREADLE_PROTOCOL, "a task's inputs, outputs or arguments break a limit");
    return true;
}

bool submit_task(struct scheduler *scheduler, struct client *client,
                 const struct msg_submit *submit, struct error *err)
{
    if (!submit_check_limits(submit, err))
        return false;
    struct function *function = function_by_id(scheduler, submit->function);
    if (!function || owner_of_id(submit->function) != client->peer.id)
        return fail(err, TREADLE_PROTOCOL, "a task's function has not been defined");
    for (size_t i = 0; i < submit->inputs.count; i++)
        if (!alias_resolve(scheduler, client, submit->inputs.items[i]))
            return fail(err, TREADLE_PROTOCOL, "a task's input is not a buffer of its client's");
    if ((submit->actor || submit->is_life) && !alias_resolve(scheduler, client, submit->actor))
        return fail(err, TREADLE_PROTOCOL, "a task's actor is not a buffer of its client's");
    if (!client_use_ids(client, submit->task, submit->output_count, err))
        return false;
    struct task_class *task_class = submit_find_class(scheduler, client, function, submit, err);
    if (!task_class)
        return false;

    struct task *task = submit_checked_task(scheduler, client, task_class, submit);
    fail_task_if_unrecorded(scheduler, task);
    if (client->family.has_parent_stopped)
        fail_task(scheduler, task, NULL, TREADLE_CANCELLED, "its parent has been stopped");
    return true;
}
