#include "common/text/units.h"
#include "scheduler/core/internal.h"

/* How far upstream the reason for waiting is looked for. */
enum {
    UPSTREAM_LIMIT = 100000
};

FILE *text_open(char *text, size_t capacity)
{
    text[0] = text[capacity - 1] = '\0';
    FILE *out = fmemopen(text, capacity - 1, "w");
    must(out != NULL);
    return out;
}

static void explain_unavailable(FILE *out, const struct worker *worker)
{
    fprintf(out, "waits for a worker that takes tasks; %s is %s: ", worker->peer.name,
            worker->availability.is_draining ? "draining" : "paused");
    availability_explain(out, worker);
}

static void explain_gang(FILE *out, const struct kind *kind, size_t most)
{
    fprintf(out, "waits for %lu GPUs on one host; the most that are to be had is %zu", kind->gpus,
            most);
}

/* Of the workers, the one that comes nearest to running the task says most. */
bool explain_lack(FILE *out, const struct scheduler *scheduler, const struct kind *kind)
{
    const struct resource *resource = NULL;
    enum obstacle least = WRONG_NAME;
    size_t gang_size = 0;
    list_each(worker, &scheduler->workers, struct worker, entry) {
        if (could_serve(scheduler, kind, worker))
            return false;
        enum obstacle obstacle = obstacle_to(kind, worker, &resource);
        least = obstacle > least ? obstacle : least;
        if (obstacle >= RESOURCE_IN_USE)
            gang_size = max_u64(gang_size, gang_size_ever(scheduler, kind, worker));
    }

    if (least == WRONG_NAME && kind->workers.count > 0)
        fprintf(out, "waits for a worker named '%s'%s", kind->workers.items[0],
                is_pinned(kind) ? "" : ", or another of those that it names");
    else if (least == WRONG_NAME)
        fprintf(out, "waits for a first worker");
    else if (least == WRONG_DEVICE)
        fprintf(out, "waits for a %s worker", kind->device == TREADLE_GPU_WORKER ? "GPU" : "cpu");
    else if (least == LACKS_RESOURCE && resource)
        fprintf(out, "waits for %lu of the resource '%s', which no worker offers", resource->amount,
                resource->name);
    else
        explain_gang(out, kind, gang_size);
    return true;
}

/* For a task that some worker could run. */
static void explain_queued(FILE *out, const struct scheduler *scheduler, const struct task *task)
{
    const struct kind *kind = task->kind;
    const struct worker *nearest = NULL;
    const struct resource *resource = NULL;
    enum obstacle least = WRONG_NAME;
    bool has_memory = false, is_wanted = false;
    size_t gang_size = 0;
    list_each(worker, &scheduler->workers, struct worker, entry) {
        const struct resource *wanted = NULL;
        enum obstacle obstacle = obstacle_to(kind, worker, &wanted);
        has_memory |= is_admissible(scheduler, task, worker) || worker->gang;
        is_wanted |= obstacle == NO_OBSTACLE && is_welcome(kind, worker);
        if (kind->gpus && obstacle == NO_OBSTACLE)
            gang_size = max_u64(gang_size, gang_size_around(scheduler, kind, worker));
        if (!nearest || obstacle > least) {
            nearest = worker;
            least = obstacle;
            resource = wanted;
        }
    }

    must(nearest != NULL);
    if (resource)
        fprintf(out, "waits for %lu of the resource '%s', which other tasks hold", resource->amount,
                resource->name);
    else if (!is_wanted)
        explain_unavailable(out, nearest);
    else if (gang_size < kind->gpus)
        explain_gang(out, kind, gang_size);
    else if (!has_memory)
        fprintf(out, "waits for memory: worker %s holds %s, and has a limit of %s",
                nearest->peer.name, format_size(nearest->stored_bytes).text,
                format_size(nearest->memory_limit).text);
    else if (task->queue->worker)
        fprintf(out, "waits its turn on worker %s", task->queue->worker->peer.name);
    else
        fprintf(out, "waits its turn: the workers that could run it are busy");
}

static void explain_assigned(FILE *out, const struct attempt *attempt)
{
    const struct worker *worker = attempt->worker;
    const char *name = worker->peer.name;
    if (is_away(worker))
        fprintf(out, "is on worker %s, which has disconnected", name);
    else if (is_stuck(worker))
        fprintf(out, "waits for memory on worker %s%s%s", name, *worker->problem ? ": " : "",
                worker->problem);
    else if (!is_sent(attempt) && attempt->kind->gpus)
        fprintf(out, "waits for the %lu GPUs that it holds on %s to finish other tasks",
                attempt->kind->gpus, worker->host);
    else if (runs_command(attempt->task))
        fprintf(out, "%s on worker %s", attempt->has_started ? "is running" : "is next in line",
                name);
    else
        fprintf(out, "is running or about to run on worker %s", name);
}

static void name_task(FILE *out, const struct task *task)
{
    if (task->function)
        fprintf(out, "task \"%s\" ", task->function->definition.message.name);
    fprintf(out, task->function ? "(#%lu) " : "#%lu ", local_part_of_id(task->id));
}

void explain_progress(FILE *out, const struct scheduler *scheduler, const struct task *task)
{
    if (task->outputs->failure)
        fprintf(out, "has failed: %s", task->outputs->failure->message);
    else if (scheduler->phase != PHASE_RUNNING)
        fprintf(out, "waits for the workers to come back, since the scheduler has restarted");
    else if (!task->function)
        fprintf(out, task->outputs->origin ? "is being uploaded" : "waits for a first worker");
    else if (task->missing > 0)
        fprintf(out, "waits for %u of its inputs", task->missing);
    else if (task->attempt)
        explain_assigned(out, task->attempt);
    else if (!task->queue)
        fprintf(out, "is being taken back from a worker");
    else if (!explain_lack(out, scheduler, task->kind))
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
    if (buffer->task->is_revived)
        fprintf(out, "it was lost, and is being made again: ");
    name_task(out, buffer->task);
    explain_progress(out, scheduler, buffer->task);
    if (cause != buffer->task) {
        fprintf(out, "; upstream, ");
        name_task(out, cause);
        explain_progress(out, scheduler, cause);
    }
}

bool explain(struct scheduler *scheduler, struct client *client, const struct msg_explain *request,
             struct error *err)
{
    const struct buffer *buffer = held_buffer(scheduler, client, request->buffer);
    if (!buffer)
        return fail(err, TREADLE_PROTOCOL, "only a buffer of the client's can be explained");
    char text[INLINE_LIMIT];
    FILE *out = text_open(text, sizeof text);
    explain_buffer(out, scheduler, buffer);
    fclose(out);
    answer(scheduler, (struct asker){client->peer.id, request->request},
           (struct span){text, strlen(text)});
    return true;
}
