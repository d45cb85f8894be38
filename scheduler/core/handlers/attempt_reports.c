/*
 * A report and a revocation may cross on the wire, so any report may be about an attempt that no
 * longer has a task.
 */
#include "scheduler/core/handlers/attempt_reports.h"

#include "scheduler/core/data/replicas.h"
#include "scheduler/core/data/updates.h"
#include "scheduler/core/graph/failing.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/replica.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/worker_stats.h"
#include "scheduler/core/policy/availability.h"
#include "scheduler/core/steps/steps.h"
#include "scheduler/core/tasks/attempts.h"
#include "scheduler/core/tasks/blame.h"
#include "scheduler/core/tasks/completion.h"
#include "scheduler/core/tasks/consumers.h"
#include "scheduler/core/tasks/group_runs.h"
#include "scheduler/core/tasks/instances.h"
#include "scheduler/core/tasks/placement.h"

bool attempt_reports_on_started(struct scheduler *scheduler, struct worker *worker,
                                const struct msg_started *started, struct error *err)
{
    struct attempt *attempt = attempt_find(scheduler, worker, started->attempt, err);
    if (!attempt)
        return false;
    if (attempt->task) {
        attempt->since = scheduler->now;
        attempt_note_start(attempt);
        steps_on_started(scheduler, attempt);
    }
    return true;
}

bool attempt_reports_on_printed(struct scheduler *scheduler, struct worker *worker,
                                const struct msg_printed *printed, struct error *err)
{
    const struct attempt *attempt = attempt_find(scheduler, worker, printed->attempt, err);
    if (!attempt)
        return false;
    steps_on_printed(scheduler, attempt, printed);
    return true;
}

bool attempt_reports_on_output(struct scheduler *scheduler, struct worker *worker,
                               const struct msg_output *output, struct error *err)
{
    const struct attempt *attempt = attempt_find(scheduler, worker, output->attempt, err);
    if (!attempt || !buffer_check_description(output->size, output->layout, output->value, err))
        return false;
    if (output->index >= attempt->output_count)
        return fail(err, TREADLE_PROTOCOL, "the task has no output %lu", output->index);
    if (attempt->task)
        journal_log_description(scheduler, &attempt->task->outputs[output->index], output->size,
                                output->layout, output->value);
    return true;
}

bool attempt_reports_on_waiting(struct scheduler *scheduler, struct worker *worker,
                                const struct msg_waiting *waiting, struct error *err)
{
    struct attempt *attempt = attempt_find(scheduler, worker, waiting->attempt, err);
    if (!attempt)
        return false;
    if (waiting->is_over && attempt_is_waiting(attempt))
        attempts_end_waiting(scheduler, attempt);
    else if (!waiting->is_over && attempt->task && !attempt->is_aside)
        attempts_begin_waiting(scheduler, attempt);
    return true;
}

/* ---- Endings ---- */

/* Whether the task ran ahead behind one that has since failed, and has not been notified yet. */
static bool follows_failure(const struct task *task)
{
    for (uint32_t i = 0; i < task->input_count; i++) {
        const struct buffer *input = task->inputs[i].buffer;
        if (input->state == BUFFER_PENDING && !input->task->attempt)
            return true;
    }
    return false;
}

/*
 * Whether the attempt's worker has since been told to fetch this output, or to make it again. The
 * new buffer then takes the place of the attempt's there.
 */
static bool is_superseded(const struct scheduler *scheduler, const struct attempt *attempt,
                          uint64_t output_id)
{
    const struct buffer *output = buffer_by_id(scheduler, output_id);
    if (!output)
        return false;
    if (replica_on(output, attempt->worker))
        return true;
    const struct attempt *maker = output->task->attempt;
    return maker && maker != attempt && maker->worker == attempt->worker && attempt_is_sent(maker);
}

static void discard_result(struct scheduler *scheduler, struct attempt *attempt)
{
    for (uint32_t i = 0; i < attempt->output_count; i++) {
        uint64_t id = attempt->first_output + i;
        if (!is_superseded(scheduler, attempt, id))
            updates_drop(scheduler, attempt->worker, id);
    }
    attempts_requeue(scheduler, attempt);
}

static void count_try(struct attempt *attempt)
{
    attempt_note_start(attempt);
    steps_on_tried(attempt, attempt->time_taken);
}

static void accept_result(struct scheduler *scheduler, struct attempt *attempt)
{
    struct worker *worker = attempt->worker;
    uint64_t duration = min_u64(attempt->time_taken, LONGEST_ESTIMATE);
    count_try(attempt);
    struct task *task = attempts_remove(scheduler, attempt);
    if (!task->call)
        availability_on_success(scheduler, worker, task);
    estimates_learn_from_task(task, duration);
    replicas_add_outputs(task, worker);
    completion_succeed(scheduler, task);
}

/* Calls and ranks fail for reasons that lie in their actors and peers, and not in the worker. */
static void retry_or_fail(struct scheduler *scheduler, struct attempt *attempt,
                          const struct msg_ended *ended)
{
    count_try(attempt);
    if (!attempt->life && !attempt->is_rank)
        availability_on_failure(scheduler, attempt->worker, attempt->task);
    struct error cause;
    if (ended->status == TREADLE_CANCELLED) /* an earlier scheduler has stopped its actor */
        error_set(&cause, TREADLE_LOST, "the actor was stopped while it ran");
    else
        error_set(&cause, message_failure_status(ended->status), "%s", ended->message);
    blame_ended(scheduler, attempt, &cause, ended->detail, ended->is_final);
}

static void mark_as_suspect(struct task *task)
{
    task->is_suspect = true;
    if (task->group)
        group_each_rank(rank, task->group)
            rank->is_suspect = true;
}

static bool on_success(struct scheduler *scheduler, struct attempt *attempt, struct error *err)
{
    if (attempt->task && attempt->can_start)
        accept_result(scheduler, attempt);
    else if (!attempt->task || follows_failure(attempt->task))
        discard_result(scheduler, attempt);
    else
        return fail(err, TREADLE_PROTOCOL, "a task has finished before its inputs");
    return true;
}

/* Whether the attempt has failed for its size, and a larger worker may have joined. */
static bool may_fit_elsewhere(const struct scheduler *scheduler, const struct attempt *attempt,
                              uint64_t footprint)
{
    uint64_t largest = scheduler->workers->largest_limit;
    if (attempt->task_class->needs.device == TREADLE_CPU_WORKER)
        largest = scheduler->workers->largest_cpu_limit;
    return footprint > placement_limit(attempt->task, attempt->worker) && footprint <= largest;
}

/* The signal that stops a worker may have reached its commands too. */
static bool may_have_been_stopped(const struct attempt *attempt, const struct msg_ended *ended)
{
    const struct task *task = attempt->task;
    bool is_stopped_life = task->instance && ended->status == TREADLE_CANCELLED;
    return !task->runs_once && (attempt->worker->evacuation.is_stopping || is_stopped_life);
}

/* A failure costs the task a retry only if the task is to blame for it. */
static void on_failure(struct scheduler *scheduler, struct attempt *attempt,
                       const struct msg_ended *ended)
{
    struct task *task = attempt->task;
    if (!task || ended->is_returned) {
        attempts_requeue(scheduler, attempt);
        return;
    }
    if (task->call || (task->instance && task->instance->is_constructed)) {
        retry_or_fail(scheduler, attempt, ended); /* neither can simply be run again */
        return;
    }

    if (may_have_been_stopped(attempt, ended)) {
        attempts_requeue(scheduler, attempt);
    } else if (may_fit_elsewhere(scheduler, attempt, ended->footprint)) {
        placement_raise_footprint(task, attempt->worker, ended->footprint);
        attempts_requeue(scheduler, attempt);
    } else if (ended->is_unproven) { /* it may not be to blame, but cannot stay there */
        mark_as_suspect(task);
        attempts_requeue(scheduler, attempt);
    } else {
        retry_or_fail(scheduler, attempt, ended);
    }
}

/*
 * An attempt that has run ahead may end before its task has been notified of its inputs' outcomes,
 * since that is done in slices. This catches up, which enables or revokes the attempt.
 */
static void notify_of_inputs(struct scheduler *scheduler, const struct attempt *attempt)
{
    struct task *task = attempt->task;
    for (uint32_t i = 0; attempt->task && !attempt->can_start && i < task->input_count; i++)
        consumers_notify_edge(scheduler, &task->inputs[i], QUEUE_FRONT);
}

/* A task that was stopped, or whose executor has died, has not been timed. */
static uint64_t time_taken(const struct scheduler *scheduler, const struct attempt *attempt,
                           const struct msg_ended *ended)
{
    if (ended->duration > 0 || ended->status == TREADLE_OK || !attempt->can_start)
        return ended->duration;
    return scheduler->now - attempt_likely_start(attempt);
}

static uint64_t time_on_turn(const struct attempt *attempt, uint64_t duration)
{
    return duration - min_u64(attempt->time_aside, duration);
}

bool attempt_reports_on_settled(struct scheduler *scheduler, struct worker *worker,
                                const struct msg_attempt_settled *settled, struct error *err)
{
    struct attempt *attempt = attempt_find(scheduler, worker, settled->attempt, err);
    if (!attempt)
        return false;
    if (!attempt->task || attempt->is_settled)
        return true;
    if (!attempt_is_life(attempt) && !attempt->is_rank)
        return fail(err, TREADLE_PROTOCOL, "the attempt %lu cannot settle", settled->attempt);

    attempt->time_taken = time_on_turn(attempt, settled->duration);
    attempt_note_start(attempt);
    if (!attempt_is_life(attempt)) {
        group_runs_on_settled(scheduler, attempt);
        return true;
    }
    if (settled->duration > 0) /* the timeline shows the constructor, and not the whole life */
        worker_stats_on_ended(
            scheduler, attempt,
            &(struct msg_ended){.duration = settled->duration, .ended_at = settled->ended_at});
    instances_on_settled(scheduler, attempt);
    return true;
}

bool attempt_reports_on_ended(struct scheduler *scheduler, struct worker *worker,
                              const struct msg_ended *ended, struct error *err)
{
    struct attempt *attempt = attempt_find(scheduler, worker, ended->attempt, err);
    if (!attempt)
        return false;
    if (attempt_is_waiting(attempt))
        attempt->time_aside += scheduler->now - attempt->aside_since;
    if (!attempt->is_settled)
        attempt->time_taken = time_on_turn(attempt, time_taken(scheduler, attempt, ended));
    worker_stats_on_ended(scheduler, attempt, ended);
    if (!attempt->is_cpu_task && !attempt->is_aside)
        worker->last_progress = scheduler->now;
    notify_of_inputs(scheduler, attempt);
    if (ended->status == TREADLE_OK)
        return on_success(scheduler, attempt, err);
    on_failure(scheduler, attempt, ended);
    return true;
}
