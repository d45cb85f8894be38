/*
 * A task that fails ends at once, and joins the doomed. Its outputs and their consumers hear at the
 * end of the turn, a slice at a time, since they may be millions.
 */
#include "scheduler/core/internal.h"

/* With one reference. */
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

void failure_release(struct failure *failure)
{
    if (failure && --failure->references == 0) {
        free(failure->function);
        free(failure->worker);
        free(failure->message);
        free(failure);
    }
}

void failure_send(struct scheduler *scheduler, struct client *client, uint64_t id,
                  const struct failure *failure)
{
    SEND(scheduler, &client->peer, failed, id, failure->status, failure->task, failure->function,
         failure->worker, failure->message);
}

void task_inherit_failure(struct scheduler *scheduler, struct task *task, struct failure *failure)
{
    if (task->state == TASK_ENDED)
        return;
    if (task->attempt)
        attempt_revoke(scheduler, task->attempt);
    dequeue(scheduler, task);
    task->state = TASK_ENDED;
    list_push_back(&scheduler->doomed, &task->queue_entry);
    for (uint32_t i = 0; i < task->output_count; i++)
        task->outputs[i].failure = failure;
    failure->references += task->output_count;
}

void task_fail(struct scheduler *scheduler, struct task *task, const struct worker *worker,
               treadle_status status, const char *format, ...)
{
    if (task->state == TASK_ENDED)
        return;
    struct error cause;
    va_list arguments;
    va_start(arguments, format);
    error_vset(&cause, status, format, arguments);
    va_end(arguments);
    struct failure *failure = failure_create(task, worker, &cause);
    task_inherit_failure(scheduler, task, failure);
    failure_release(failure);
}

static void spoil(struct scheduler *scheduler, struct buffer *buffer)
{
    buffer->state = BUFFER_FAILED;
    consumers_tell(scheduler, buffer);
    replicas_drop(scheduler, buffer);
    if (buffer->is_held)
        failure_send(scheduler, buffer->task->client, buffer_id(buffer), buffer->failure);
    list_each(alias, &buffer->aliases, struct alias, entry)
        if (alias->client)
            failure_send(scheduler, alias->client, alias->id, buffer->failure);
}

void buffer_lose(struct scheduler *scheduler, struct buffer *buffer, const struct worker *worker,
                 const char *how)
{
    struct error cause;
    error_set(&cause, TREADLE_LOST, "%s", how);
    buffer->failure = failure_create(buffer->task, worker, &cause);
    spoil(scheduler, buffer);
}

void failures_spread(struct scheduler *scheduler, size_t budget)
{
    for (struct task *task;
         budget-- > 0 && (task = list_pop(&scheduler->doomed, struct task, queue_entry));) {
        for (uint32_t i = 0; i < task->output_count; i++)
            spoil(scheduler, &task->outputs[i]);
        task_conclude(scheduler, task);
    }
}
