#include "scheduler/core/state.h"

/* Above these bits an attempt's id holds the epoch, so that a restart never reuses one. */
enum {
    ATTEMPT_BITS = 48
};

static bool is_last_use(const struct edge *edge)
{
    const struct buffer *buffer = edge->buffer;
    return !buffer->is_held && buffer->consumers.next == buffer->consumers.previous;
}

static void send_assignment(struct scheduler *scheduler, const struct attempt *attempt)
{
    const struct task *task = attempt->task;
    must(vec_reserve(&scheduler->scratch, 2 * (size_t)task->input_count + 1));
    uint64_t *inputs = scheduler->scratch.items;
    uint64_t *last_uses = inputs + task->input_count;
    size_t last_use_count = 0;
    for (uint32_t i = 0; i < task->input_count; i++) {
        struct buffer *buffer = task->inputs[i].buffer;
        inputs[i] = buffer_id(buffer);
        if (is_last_use(&task->inputs[i]))
            last_uses[last_use_count++] = i;
        if (buffer->state == BUFFER_READY)
            replica_provide(scheduler, buffer, attempt->worker);
    }
    function_ship(scheduler, task->function, attempt->worker);
    SEND(scheduler, &attempt->worker->peer, assign, attempt->id, task->id,
         task->function->definition.message.id, {inputs, task->input_count}, task->output_count,
         task->args, {last_uses, last_use_count});
}

void attempt_start(struct scheduler *scheduler, struct task *task, struct worker *worker)
{
    struct attempt *attempt = NEW(struct attempt);
    *attempt = (struct attempt){
        .id = scheduler->options.epoch << ATTEMPT_BITS | ++scheduler->attempt_count,
        .task = task,
        .worker = worker,
        .expected_duration = expected_duration(task->function),
        .first_output = task->id,
        .output_count = task->output_count,
    };
    must(map_put(&scheduler->attempts, attempt->id, attempt));
    list_push_back(&worker->attempts, &attempt->entry);
    if (worker->attempt_count++ == 0)
        worker->last_progress = scheduler->now;
    worker->queued_time += attempt->expected_duration;

    list_remove(&task->queue_entry);
    task->state = TASK_ASSIGNED;
    task->attempt = attempt;
    send_assignment(scheduler, attempt);

    for (uint32_t i = 0; i < task->output_count; i++)
        list_each(edge, &task->outputs[i].consumers, struct edge, entry)
            if (--edge->consumer->unplaced == 0)
                placement_consider(scheduler, edge->consumer);
}

/* The record stays, and counts as load, until the worker says that the attempt has stopped. */
void attempt_revoke(struct scheduler *scheduler, struct attempt *attempt)
{
    SEND(scheduler, &attempt->worker->peer, revoke, attempt->id);
    attempt->task->attempt = NULL;
    attempt->task = NULL;
}

/* Returns its task, or NULL if it was revoked. */
static struct task *attempt_remove(struct scheduler *scheduler, struct attempt *attempt)
{
    struct task *task = attempt->task;
    if (task)
        task->attempt = NULL;
    attempt->worker->attempt_count--;
    attempt->worker->queued_time -= attempt->expected_duration;
    attempt->worker->last_progress = scheduler->now;
    map_remove(&scheduler->attempts, attempt->id);
    list_remove(&attempt->entry);
    free(attempt);
    return task;
}

static struct attempt *attempt_of(const struct scheduler *scheduler, const struct worker *worker,
                                  uint64_t id, struct error *err)
{
    struct attempt *attempt = map_get(&scheduler->attempts, id);
    if (attempt && attempt->worker == worker)
        return attempt;
    error_set(err, TREADLE_PROTOCOL, "the attempt %lu is not this worker's", id);
    return NULL;
}

bool attempt_output(struct scheduler *scheduler, struct worker *worker,
                    const struct msg_output *output, struct error *err)
{
    struct attempt *attempt = attempt_of(scheduler, worker, output->attempt, err);
    if (!attempt || !buffer_check_description(output->size, output->layout, output->value, err))
        return false;
    if (output->index >= attempt->output_count)
        return fail(err, TREADLE_PROTOCOL, "the task has no output %lu", output->index);
    if (attempt->task)
        buffer_describe(&attempt->task->outputs[output->index], output->size, output->layout,
                        output->value);
    return true;
}

bool attempt_end(struct scheduler *scheduler, struct worker *worker, const struct msg_ended *ended,
                 struct error *err)
{
    struct attempt *attempt = attempt_of(scheduler, worker, ended->attempt, err);
    if (!attempt)
        return false;
    bool succeeded = ended->status == TREADLE_OK;
    if (succeeded && attempt->task && attempt->task->missing > 0)
        return fail(err, TREADLE_PROTOCOL, "a task has finished before its inputs");
    if (succeeded && !attempt->task) /* the revocation came too late */
        for (uint32_t i = 0; i < attempt->output_count; i++)
            worker_drop_later(scheduler, worker, attempt->first_output + i);

    struct task *task = attempt_remove(scheduler, attempt);
    if (task && succeeded) {
        learn_duration(task->function, ended->duration);
        for (uint32_t i = 0; i < task->output_count; i++)
            replica_add(&task->outputs[i], worker, true);
        task_succeed(scheduler, task);
    } else if (task) {
        task_fail(scheduler, task, worker, failure_status(ended->status), "%s", ended->message);
    }
    return true;
}

void attempts_abandon(struct scheduler *scheduler, struct worker *worker, struct list *orphans)
{
    list_each(attempt, &worker->attempts, struct attempt, entry) {
        struct task *task = attempt_remove(scheduler, attempt);
        if (!task)
            continue;
        task->state = TASK_WAITING;
        list_push_back(orphans, &task->queue_entry);
        for (uint32_t i = 0; i < task->output_count; i++) {
            buffer_describe(&task->outputs[i], 0, (struct span){0}, (struct span){0});
            list_each(edge, &task->outputs[i].consumers, struct edge, entry)
                edge->consumer->unplaced++;
        }
    }
}
