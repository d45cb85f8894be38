/*
 * A task that fails ends at once, and joins the doomed. Its outputs and their consumers hear at the
 * end of the turn, a slice at a time, since they may be millions.
 */
#include "scheduler/core/internal.h"
#include "scheduler/monitor/monitor.h"

static struct failure *create(const struct msg_failed *cause)
{
    struct failure *failure = NEW(struct failure);
    *failure = (struct failure){
        .references = 1,
        .status = failure_status(cause->status),
        .task = cause->task,
        .function = must_copy_text(cause->function),
        .worker = must_copy_text(cause->worker),
        .message = must_copy_text(cause->message),
        .detail = must_copy(cause->detail),
    };
    return failure;
}

struct failure *failure_create(const struct task *task, const struct worker *worker,
                               const struct error *cause)
{
    return create(&(struct msg_failed){
        .status = cause->status,
        .task = task->id,
        .function = task->function ? task->function->definition.message.name : "",
        .worker = worker ? worker->peer.name : "",
        .message = cause->message});
}

void failure_release(struct failure *failure)
{
    if (failure && --failure->references == 0) {
        free(failure->function);
        free(failure->worker);
        free(failure->message);
        span_free(failure->detail);
        free(failure);
    }
}

/* A failure may reach millions of buffers, so its detail goes with only one of them. */
static void encode(struct bytes *out, uint64_t id, const struct failure *failure, bool in_detail)
{
    must(ENCODE(out, failed, .buffer = id, .status = failure->status, .task = failure->task,
                .function = failure->function, .worker = failure->worker,
                .message = failure->message,
                .detail = in_detail ? failure->detail : (struct span){0}));
}

void failure_encode(struct bytes *out, uint64_t id, const struct failure *failure)
{
    encode(out, id, failure, id == failure->task);
}

void failure_send(struct scheduler *scheduler, struct client *client, uint64_t id,
                  const struct failure *failure)
{
    encode(outbox_of(scheduler, &client->peer), id, failure,
           client->last_detailed != failure->task);
    if (failure->detail.size > 0)
        client->last_detailed = failure->task;
}

static void record(struct scheduler *scheduler, const struct buffer *buffer)
{
    if (scheduler->recorder.is_on)
        failure_encode(&scheduler->recorder.records, buffer_id(buffer), buffer->failure);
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
    for (uint32_t i = 0; task->is_revived && i < task->output_count; i++)
        record(scheduler, &task->outputs[i]); /* to the journal, they are still ready */
}

void task_fail_in_detail(struct scheduler *scheduler, struct task *task,
                         const struct worker *worker, const struct error *cause, struct span detail)
{
    if (task->state == TASK_ENDED)
        return;
    if (cause->status != TREADLE_CANCELLED)
        monitor_on_failure(scheduler, task, worker, cause->message, false);
    struct failure *failure = failure_create(task, worker, cause);
    failure->detail = must_copy(detail);
    task_inherit_failure(scheduler, task, failure);
    failure_release(failure);
    if (task->client && !task->client->peer.has_left) /* the record of its leaving says as much */
        record(scheduler, task->outputs);
}

void task_fail(struct scheduler *scheduler, struct task *task, const struct worker *worker,
               treadle_status status, const char *format, ...)
{
    struct error cause;
    va_list arguments;
    va_start(arguments, format);
    error_vset(&cause, status, format, arguments);
    va_end(arguments);
    task_fail_in_detail(scheduler, task, worker, &cause, (struct span){0});
}

void task_fail_as_suspected(struct scheduler *scheduler, struct task *task,
                            const struct worker *worker)
{
    task_fail(scheduler, task, worker, TREADLE_LOST,
              "its worker was lost, so it may have run, or still be running");
}

static void spoil(struct scheduler *scheduler, struct buffer *buffer)
{
    buffer->state = BUFFER_FAILED;
    put_discard_copy(scheduler, buffer->task);
    consumers_tell(scheduler, buffer);
    replicas_drop(scheduler, buffer);
    buffer_tell_holders(scheduler, buffer);
}

void buffer_lose(struct scheduler *scheduler, struct buffer *buffer, struct failure *failure)
{
    buffer->failure = failure;
    failure->references++;
    record(scheduler, buffer);
    lineage_forget(scheduler, buffer->task);
    spoil(scheduler, buffer);
}

void failure_replay(struct scheduler *scheduler, struct buffer *buffer,
                    const struct msg_failed *record)
{
    struct failure *failure = create(record);
    if (buffer->state == BUFFER_READY)
        buffer_lose(scheduler, buffer, failure);
    else
        task_inherit_failure(scheduler, buffer->task, failure);
    failure_release(failure);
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
