/* What becomes of a task when its worker says that it has started, printed or ended. */
#include "scheduler/core/jobs.h"
#include "scheduler/monitor/monitor.h"

static bool on_output(struct scheduler *scheduler, struct attempt *attempt,
                      const struct msg_output *output, struct error *err)
{
    if (!buffer_check_description(output->size, output->layout, output->value, err))
        return false;
    if (output->index >= attempt->output_count)
        return fail(err, TREADLE_PROTOCOL, "the task has no output %lu", output->index);
    if (attempt->task)
        output_describe(scheduler, &attempt->task->outputs[output->index], output->size,
                        output->layout, output->value);
    return true;
}

/* ---- Endings ---- */

/* Whether it ran ahead behind a task that has failed since, and has yet to hear of that. */
static bool follows_failure(const struct task *task)
{
    for (uint32_t i = 0; i < task->input_count; i++) {
        const struct buffer *input = task->inputs[i].buffer;
        if (input->state == BUFFER_PENDING && !input->task->attempt)
            return true;
    }
    return false;
}

/* Unless the worker has been given the same buffer anew, which has replaced this one. */
static void drop_outputs(struct scheduler *scheduler, const struct attempt *attempt)
{
    for (uint32_t i = 0; i < attempt->output_count; i++) {
        const struct buffer *output = id_map_get(&scheduler->buffers, attempt->first_output + i);
        const struct attempt *maker = output ? output->task->attempt : NULL;
        bool is_anew =
            (output && replica_on(output, attempt->worker)) ||
            (maker && maker != attempt && maker->worker == attempt->worker && is_sent(maker));
        if (!is_anew)
            worker_drop_later(scheduler, attempt->worker, attempt->first_output + i);
    }
}

static void on_success(struct scheduler *scheduler, struct attempt *attempt, uint64_t duration)
{
    struct worker *worker = attempt->worker;
    struct task *task = attempt_remove(scheduler, attempt, duration);
    worker_judge(scheduler, worker, task, true);
    learn_from_task(task, duration);
    for (uint32_t i = 0; i < task->output_count; i++)
        replica_add(&task->outputs[i], worker, true);
    task_succeed(scheduler, task);
}

bool attempt_spend_retry(struct scheduler *scheduler, struct attempt *attempt, const char *cause)
{
    if (attempt->task->retries == 0)
        return false;
    attempt->task->retries--;
    attempt->task->avoided = attempt->worker->peer.id;
    monitor_on_failure(scheduler, attempt->task, attempt->worker, cause, true);
    step_on_retry(scheduler, attempt, cause);
    return true;
}

static void on_failure(struct scheduler *scheduler, struct attempt *attempt,
                       const struct msg_ended *ended, uint64_t duration)
{
    struct worker *worker = attempt->worker;
    struct task *task = attempt->task;
    worker_judge(scheduler, worker, task, false);
    if (attempt_spend_retry(scheduler, attempt, ended->message)) {
        attempt_requeue(scheduler, attempt);
    } else {
        struct error cause;
        error_set(&cause, failure_status(ended->status), "%s", ended->message);
        attempt_remove(scheduler, attempt, duration);
        task_fail_in_detail(scheduler, task, worker, &cause, ended->detail);
    }
}

static bool on_ended(struct scheduler *scheduler, struct attempt *attempt,
                     const struct msg_ended *ended, struct error *err)
{
    struct worker *worker = attempt->worker;
    bool succeeded = ended->status == TREADLE_OK;
    uint64_t duration = min_u64(ended->duration, 86400 * SECOND);
    monitor_on_ended(scheduler, attempt, ended);
    worker->last_progress = scheduler->now;
    for (uint32_t i = 0; attempt->task && !attempt->can_start && i < attempt->task->input_count;
         i++)
        consumer_tell(scheduler, &attempt->task->inputs[i], FRONT);

    struct task *task = attempt->task;
    if (succeeded && task && !attempt->can_start && !follows_failure(task))
        return fail(err, TREADLE_PROTOCOL, "a task has finished before its inputs");
    if (succeeded && !(task && attempt->can_start)) { /* the revocation comes too late */
        drop_outputs(scheduler, attempt);
        attempt_requeue(scheduler, attempt);
    } else if (!task || (!succeeded && worker->availability.is_stopping && !task->runs_once)) {
        /* The signal that stops a worker may have reached its commands too. */
        attempt_requeue(scheduler, attempt);
    } else if (ended->footprint > worker->memory_limit &&
               ended->footprint <= scheduler->largest_limit) {
        task->footprint = ended->footprint;
        attempt_requeue(scheduler, attempt);
    } else if (ended->is_unproven) {
        task->is_suspect = true;
        attempt_requeue(scheduler, attempt);
    } else {
        attempt_note_start(attempt);
        step_on_tried(attempt, ended->duration);
        if (succeeded)
            on_success(scheduler, attempt, duration);
        else
            on_failure(scheduler, attempt, ended, duration);
    }
    return true;
}

bool attempt_on_report(struct scheduler *scheduler, struct worker *worker,
                       const struct message *message, struct error *err)
{
    /* Each of these starts with the attempt's id. */
    struct attempt *attempt = attempt_of(scheduler, worker, message->ended.attempt, err);
    if (!attempt)
        return false;
    if (message->type == MSG_output)
        return on_output(scheduler, attempt, &message->output, err);
    if (message->type == MSG_ended)
        return on_ended(scheduler, attempt, &message->ended, err);
    if (message->type == MSG_printed) {
        step_on_printed(scheduler, attempt, &message->printed);
    } else if (attempt->task) {
        attempt->since = scheduler->now;
        attempt_note_start(attempt);
        step_on_started(scheduler, attempt);
    }
    return true;
}
