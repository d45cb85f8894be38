#include "common/units.h"
#include "scheduler/core/internal.h"

#include <stdio.h>

/* How far upstream the reason for waiting is looked for. */
enum {
    UPSTREAM_LIMIT = 100000
};

/* Of the workers, the one that comes nearest to running the task says most. */
static void explain_queued(FILE *out, const struct scheduler *scheduler, const struct task *task)
{
    const struct kind *kind = task->kind;
    const struct worker *nearest = NULL;
    const struct resource *resource = NULL;
    enum obstacle least = WRONG_NAME;
    bool has_memory = false;
    list_each(worker, &scheduler->workers, struct worker, entry) {
        const struct resource *wanted = NULL;
        enum obstacle obstacle = obstacle_to(kind, worker, &wanted);
        has_memory |= is_admissible(task, worker);
        if (!nearest || obstacle > least) {
            nearest = worker;
            least = obstacle;
            resource = wanted;
        }
    }

    if (least == WRONG_NAME && kind->workers.count > 0)
        fprintf(out, "waits for a worker named '%s'%s", kind->workers.items[0],
                is_pinned(kind) ? "" : ", or another of those that it names");
    else if (!nearest)
        fprintf(out, "waits for a first worker");
    else if (least == WRONG_DEVICE)
        fprintf(out, "waits for a %s worker", kind->device == TREADLE_GPU_WORKER ? "GPU" : "cpu");
    else if (resource)
        fprintf(out, "waits for %lu of the resource '%s', which %s", resource->amount,
                resource->name, least == LACKS_RESOURCE ? "no worker offers" : "other tasks hold");
    else if (!has_memory)
        fprintf(out, "waits for memory: worker %s holds %s, and has a limit of %s",
                nearest->peer.name, format_size(nearest->stored_bytes).text,
                format_size(nearest->memory_limit).text);
    else if (task->queue->worker)
        fprintf(out, "waits its turn on worker %s", task->queue->worker->peer.name);
    else
        fprintf(out, "waits its turn: the workers that could run it are busy");
}

static void explain_assigned(FILE *out, const struct worker *worker)
{
    const char *name = worker->peer.name;
    if (is_away(worker))
        fprintf(out, "is on worker %s, which has disconnected", name);
    else if (is_stuck(worker))
        fprintf(out, "waits for memory on worker %s%s%s", name, *worker->problem ? ": " : "",
                worker->problem);
    else
        fprintf(out, "is running or about to run on worker %s", name);
}

static void name_task(FILE *out, const struct task *task)
{
    if (task->function)
        fprintf(out, "task \"%s\" ", task->function->definition.message.name);
    fprintf(out, task->function ? "(#%lu) " : "#%lu ", local_part_of_id(task->id));
}

static void explain_task(FILE *out, const struct scheduler *scheduler, const struct task *task)
{
    name_task(out, task);
    if (task->outputs->failure)
        fprintf(out, "has failed: %s", task->outputs->failure->message);
    else if (!task->function)
        fprintf(out, task->outputs->origin ? "is being uploaded" : "waits for a first worker");
    else if (task->missing > 0)
        fprintf(out, "waits for %u of its inputs", task->missing);
    else if (task->attempt)
        explain_assigned(out, task->attempt->worker);
    else
        explain_queued(out, scheduler, task);
}

static const struct task *first_awaited(const struct task *task)
{
    for (uint32_t i = 0; task->state != TASK_ENDED && i < task->input_count; i++)
        if (task->inputs[i].buffer->state == BUFFER_PENDING)
            return task->inputs[i].buffer->task;
    return NULL;
}

static void explain_buffer(FILE *out, const struct scheduler *scheduler,
                           const struct buffer *buffer)
{
    if (buffer->state == BUFFER_READY) {
        const struct replica *holder = buffer_is_inline(buffer) ? NULL : best_source(buffer);
        fprintf(out, "it is ready: %s%s%s", format_size(buffer->size).text,
                holder ? " on worker " : "", holder ? holder->worker->peer.name : "");
        return;
    }
    if (buffer->failure) {
        fprintf(out, "it has failed: %s", buffer->failure->message);
        return;
    }
    const struct task *cause = buffer->task;
    for (size_t steps = 0; steps < UPSTREAM_LIMIT && first_awaited(cause); steps++)
        cause = first_awaited(cause);
    explain_task(out, scheduler, buffer->task);
    if (cause != buffer->task) {
        fprintf(out, "; upstream, ");
        explain_task(out, scheduler, cause);
    }
}

bool explain(struct scheduler *scheduler, struct client *client, const struct msg_explain *request,
             struct error *err)
{
    const struct buffer *buffer = held_buffer(scheduler, client, request->buffer);
    if (!buffer)
        return fail(err, TREADLE_PROTOCOL, "only a buffer of the client's can be explained");
    char text[INLINE_LIMIT] = "";
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    must(out != NULL);
    explain_buffer(out, scheduler, buffer);
    fclose(out);
    SEND(scheduler, &client->peer, ready, request->request, strlen(text),
         .value = {text, strlen(text)});
    return true;
}
