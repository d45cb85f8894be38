/*
 * Attempts are adopted in the order in which they were made, so each comes after those that it has
 * run ahead behind. The last report of an attempt says whether it has ended or is still running.
 */
#include "scheduler/core/journal/adoption.h"

#include "scheduler/core/data/replicas.h"
#include "scheduler/core/graph/failing.h"
#include "scheduler/core/handlers/attempt_reports.h"
#include "scheduler/core/handlers/rejoin.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/needs.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/steps/steps.h"
#include "scheduler/core/tasks/assign.h"
#include "scheduler/core/tasks/attempts.h"
#include "scheduler/core/tasks/blame.h"
#include "scheduler/core/tasks/gang.h"
#include "scheduler/core/tasks/placement.h"
#include "scheduler/core/turn/background.h"
#include "scheduler/core/turn/worker_messages.h"

/* The reports of one attempt, which lie next to one another once they are sorted. */
struct reports {
    const struct deferred_report *first, *last;
};

static int compare_reports(const void *left, const void *right)
{
    const struct deferred_report *a = left, *b = right;
    if (a->attempt != b->attempt)
        return a->attempt > b->attempt ? 1 : -1;
    return (a->order > b->order) - (a->order < b->order);
}

void adoption_sort_reports(struct scheduler *scheduler)
{
    struct rejoins *rejoins = scheduler->rejoins;
    if (rejoins->reports.count > 0)
        qsort(rejoins->reports.items, rejoins->reports.count, sizeof *rejoins->reports.items,
              compare_reports);
}

/* ---- Reports ---- */

/* The message is valid until `decoder` is used again. */
static struct message decode_report(struct decoder *decoder, const struct deferred_report *report)
{
    struct span encoded = bytes_span(&report->message);
    struct message message;
    struct error err;
    must(message_decode(decoder, &encoded, &message, &err));
    return message;
}

/* Handles an adopted attempt's reports as if they had just come, but ignores any error. */
static void apply_reports(struct scheduler *scheduler, struct decoder *decoder,
                          struct worker *worker, struct reports reports)
{
    for (const struct deferred_report *report = reports.first; report <= reports.last; report++) {
        if (report->type == MSG_running_attempt)
            continue;
        struct message message = decode_report(decoder, report);
        struct error ignored;
        (void)worker_messages_handle(scheduler, worker, &message, &ignored);
    }
}

/* Returns the task with that id, or NULL unless it is waiting and the worker could run it. */
static struct task *adoptable_task(const struct scheduler *scheduler, uint64_t id,
                                   const struct worker *worker)
{
    const struct buffer *buffer = buffer_by_id(scheduler, id);
    if (!buffer)
        return NULL;
    struct task *task = buffer->task;
    if (task->id != id || !task->function || task->state != TASK_WAITING)
        return NULL;
    return task->call || placement_can_run(task, worker) ? task : NULL;
}

/* Whether the task is a life, and the journal has no word that its last attempt was taken back. */
static bool is_life_recorded_as_sent(const struct task *task)
{
    return task->instance && task->sent_to;
}

/* ---- Attempts that have ended ---- */

/* Returns false if the attempt's outcome is of no use. */
static bool adopt_ended(struct scheduler *scheduler, struct worker *worker,
                        const struct msg_ended *ended)
{
    struct task *task = adoptable_task(scheduler, ended->task, worker);
    if (!task || ended->is_returned)
        return false;

    /* A call must not run again, and an actor that has been stopped has to use up a restart. */
    if (ended->status == TREADLE_CANCELLED && !task->call && !is_life_recorded_as_sent(task))
        return false;
    struct attempt *attempt =
        attempts_create(scheduler, ended->attempt, task, worker, task->call ? ended->life : 0);
    /* It has had its inputs, even if those were made by a worker that has not come back. */
    if (!attempt->can_start)
        attempts_enable(scheduler, attempt);
    return true;
}

/* ---- Attempts that are running ---- */

static bool is_made_by_revoked_attempt(const struct buffer *buffer, const struct worker *worker)
{
    list_each(attempt, &worker->attempts, struct attempt, entry)
        if (!attempt->task && attempt->first_output == buffer->task->id)
            return true;
    return false;
}

/*
 * Whether every input that the task still lacks is being made on this worker. An attempt that has
 * run ahead behind a revoked one waits for that one's output, even if another worker has made it.
 */
static bool can_go_on(const struct task *task, const struct worker *worker)
{
    for (uint32_t i = 0; i < task->input_count; i++) {
        const struct buffer *input = task->inputs[i].buffer;
        const struct attempt *maker = input->task->attempt;
        if (input->state == BUFFER_PENDING && (!maker || maker->worker != worker))
            return false;
        if (is_made_by_revoked_attempt(input, worker))
            return false;
    }
    return true;
}

/*
 * A command's arguments end with the `command` in which the previous scheduler gave the number of
 * the try and the GPUs of the gang.
 */
static void restore_try_and_gang(struct scheduler *scheduler, struct attempt *attempt,
                                 struct span args)
{
    struct decoder decoder = {0};
    struct message last = {.type = MSG_unknown};
    struct error err;
    while (args.size > 0)
        if (!message_decode(&decoder, &args, &last, &err))
            break;
    if (last.type == MSG_command) {
        if (last.command.try > 0)
            attempt->task->tries = last.command.try - 1;
        if (last.command.devices.count > 0)
            gang_adopt(scheduler, attempt, last.command.devices);
    }
    decoder_free(&decoder);
}

static void resume_attempt(struct scheduler *scheduler, struct attempt *attempt,
                           const struct msg_running_attempt *running)
{
    const struct task *task = attempt->task;
    for (uint32_t i = 0; i < task->input_count; i++)
        if (task->inputs[i].buffer->state == BUFFER_READY)
            replicas_provide(scheduler, task->inputs[i].buffer, attempt->worker);
    assign_place_consumers(scheduler, attempt);
    if (!task->function->is_command)
        return;

    restore_try_and_gang(scheduler, attempt, running->args);
    if (running->has_started) {
        attempt_note_start(attempt);
        steps_on_started(scheduler, attempt);
    }
}

static void adopt_call(struct scheduler *scheduler, struct attempt *attempt,
                       const struct msg_running_attempt *running)
{
    struct task *task = attempt->task;
    bool has_all_inputs = attempt->can_start;
    if (!has_all_inputs) /* it had them when it was sent */
        attempts_enable(scheduler, attempt);
    if (running->is_revoked) {
        fail_task(scheduler, task, attempt->worker, TREADLE_LOST, "it was stopped while it ran");
        return;
    }
    resume_attempt(scheduler, attempt, running);
    if (!has_all_inputs)
        attempts_recall_calls(scheduler, attempt);
}

static void adopt_as_revoked(struct scheduler *scheduler, struct attempt *attempt, bool is_settled)
{
    struct instance *instance = attempt->task->instance;
    if (is_settled && is_life_recorded_as_sent(attempt->task))
        instance->is_constructed = true;
    struct error cause;
    error_set(&cause, TREADLE_LOST, "the actor was stopped");
    if (instance && instance->is_constructed)
        blame_running(scheduler, attempt, &cause);
    else
        attempts_retract(scheduler, attempt);
}

static void adopt_settled(struct scheduler *scheduler, struct attempt *attempt)
{
    struct error ignored;
    if (!attempt->can_start)
        attempts_enable(scheduler, attempt);
    (void)attempt_reports_on_settled(scheduler, attempt->worker,
                                     &(struct msg_attempt_settled){.attempt = attempt->id},
                                     &ignored);
}

/* Attempts that stand aside, or have, may between them hold more than the worker has. */
static bool fits_beside_others(const struct task *task, const struct worker *worker,
                               const struct msg_running_attempt *running)
{
    return running->life || running->is_settled || running->is_waiting ||
           needs_are_met_now(&task->task_class->needs, worker);
}

/* Even an attempt that is not wanted gets a record, since its worker will report its end. */
static void adopt_running(struct scheduler *scheduler, struct worker *worker,
                          const struct msg_running_attempt *running)
{
    struct task *task = adoptable_task(scheduler, running->task, worker);
    if (!task || !fits_beside_others(task, worker, running)) {
        attempts_create_revoked(scheduler, worker, running);
        return;
    }
    struct attempt *attempt =
        attempts_create(scheduler, running->attempt, task, worker, task->call ? running->life : 0);
    attempt->is_meeting = running->is_meeting;
    if (task->call) {
        adopt_call(scheduler, attempt, running);
    } else if (running->is_revoked || (!running->is_settled && !can_go_on(task, worker))) {
        adopt_as_revoked(scheduler, attempt, running->is_settled);
    } else if (running->is_settled) {
        adopt_settled(scheduler, attempt);
    } else {
        resume_attempt(scheduler, attempt, running);
        if (running->is_waiting)
            attempts_begin_waiting(scheduler, attempt);
    }
}

/* ---- All of them ---- */

/*
 * The end of an actor fails its open calls, so it comes after the calls that had ended before it.
 */
enum pass {
    PASS_ENDED,
    PASS_ENDED_LIVES,
    PASS_RUNNING,
    PASS_NONE
};

static enum pass pass_for(const struct message *last)
{
    if (last->type == MSG_ended)
        return last->ended.life == last->ended.task ? PASS_ENDED_LIVES : PASS_ENDED;
    return last->type == MSG_running_attempt ? PASS_RUNNING : PASS_NONE;
}

static void adopt_attempt(struct scheduler *scheduler, struct decoder *decoder,
                          struct reports reports, enum pass pass)
{
    struct worker *worker = worker_by_id(scheduler, reports.last->worker);
    if (!worker || attempt_by_id(scheduler, reports.last->attempt))
        return;
    struct message last = decode_report(decoder, reports.last);
    if (pass_for(&last) != pass)
        return;
    if (last.type == MSG_running_attempt)
        adopt_running(scheduler, worker, &last.running_attempt);
    else if (!adopt_ended(scheduler, worker, &last.ended))
        return;
    apply_reports(scheduler, decoder, worker, reports);
    background_finish(scheduler); /* this may submit the steps of the attempts that follow */
}

static void adopt_all(struct scheduler *scheduler, enum pass pass)
{
    const struct deferred_report *all = scheduler->rejoins->reports.items;
    size_t count = scheduler->rejoins->reports.count;
    struct decoder decoder = {0};
    size_t first = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_last = i + 1 == count || all[i + 1].attempt != all[i].attempt;
        if (!is_last)
            continue;
        adopt_attempt(scheduler, &decoder, (struct reports){&all[first], &all[i]}, pass);
        first = i + 1;
    }
    decoder_free(&decoder);
}

void adoption_adopt_ended(struct scheduler *scheduler)
{
    adopt_all(scheduler, PASS_ENDED);
    adopt_all(scheduler, PASS_ENDED_LIVES);
}

void adoption_adopt_running(struct scheduler *scheduler)
{
    adopt_all(scheduler, PASS_RUNNING);
}
