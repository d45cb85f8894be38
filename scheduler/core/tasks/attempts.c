/*
 * A CPU task on a GPU worker starts as soon as it arrives, so it is never worth stealing. Nor is an
 * attempt at a call, a life or a rank, each of which has been given its worker for a reason.
 */
#include "scheduler/core/tasks/attempts.h"

#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/fair_share.h"
#include "scheduler/core/model/family.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/needs.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/replica.h"
#include "scheduler/core/model/resources.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/model/waiters.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/incidents.h"
#include "scheduler/core/steps/steps.h"
#include "scheduler/core/tasks/gang.h"
#include "scheduler/core/tasks/loads.h"
#include "scheduler/core/tasks/placement.h"

#include <assert.h>

/* ---- Creating ---- */

static struct attempt *create_record(struct scheduler *scheduler, uint64_t id,
                                     struct worker *worker, const struct needs *needs)
{
    struct attempt *attempt = NEW(struct attempt);
    *attempt = (struct attempt){.id = id,
                                .worker = worker,
                                .share = needs_share_on(needs, worker),
                                .held = needs_held_on(needs, worker),
                                .since = scheduler->now,
                                .is_cpu_task = needs_make_cpu_task(needs, worker)};
    list_init(&attempt->movable_entry);
    list_init(&attempt->holder_entry);
    must(id_map_put(&scheduler->attempts->by_id, id, attempt));
    return attempt;
}

/* A call runs on what its actor's life holds. */
static void make_call(struct scheduler *scheduler, struct attempt *attempt)
{
    attempt->is_aside = true;
    attempt->held = (struct host_amounts){0};
    attempt->expected_time = estimate_duration(attempt->task->function);
    call_mark_sent(scheduler, attempt->task->call);
}

struct attempt *attempts_create(struct scheduler *scheduler, uint64_t id, struct task *task,
                                struct worker *worker, uint64_t callee)
{
    assert(task->state == TASK_WAITING || task->state == TASK_QUEUED);
    assert(!task->attempt && !attempt_by_id(scheduler, id));
    assert(task->call ? callee != 0 : placement_can_run(task, worker));
    int64_t growth = estimate_growth(task);

    struct attempt *attempt = create_record(scheduler, id, worker, &task->task_class->needs);
    attempt->task = task;
    attempt->task_class = task->task_class;
    attempt->task_class->references++;
    attempt->first_output = task->id;
    attempt->output_count = task->output_count;
    attempt->life = task->instance ? task->id : callee;
    attempt->is_rank = task->group != NULL;
    attempt->expected_time = share_of_time(estimate_duration(task->function), attempt->share);
    attempt->expected_growth = growth > 0 ? growth : 0;
    if (task->call)
        make_call(scheduler, attempt);
    loads_add(scheduler, attempt);
    fair_share_charge(scheduler, attempt);

    queue_remove(scheduler, task);
    task->state = TASK_ASSIGNED;
    task->attempt = attempt;
    if (task->missing_count == 0)
        attempts_enable(scheduler, attempt);
    return attempt;
}

void attempts_create_revoked(struct scheduler *scheduler, struct worker *worker,
                             const struct msg_running_attempt *running)
{
    struct needs needs = {
        .device = running->is_cpu_task && worker->runs_cpu_tasks ? TREADLE_CPU_WORKER
                                                                 : TREADLE_ANY_DEVICE,
        .share = WHOLE_SHARE,
        .host = {.cpus = min_u64(running->cpus, worker->member.offer.cpus),
                 .memory = min_u64(running->host_memory, worker->member.offer.memory)},
    };
    struct attempt *attempt = create_record(scheduler, running->attempt, worker, &needs);
    attempt->first_output = running->task;
    attempt->output_count = min_u64(running->output_count, OUTPUT_LIMIT);
    bool is_call = running->life && running->life != running->task;
    if (is_call) { /* it runs to its end, however long that takes */
        attempt->life = running->life;
        attempt->is_aside = true;
        attempt->held = (struct host_amounts){0};
    }
    loads_add(scheduler, attempt);
    SEND(scheduler, &worker->peer, revoke, .attempt = attempt->id);
}

/* ---- Enabling ---- */

/*
 * Notes that the attempt's end will free an input. Only one worker's memory is noted for each
 * attempt: that of the first such input.
 */
static void note_freed_input(struct attempt *attempt, const struct buffer *input)
{
    if (!input->origin || buffer_is_inline(input))
        return;
    struct worker *holder = input->origin->worker;
    if (attempt->frees_on && attempt->frees_on != holder->peer.id)
        return;
    attempt->frees_on = holder->peer.id;
    attempt->freed_bytes += input->size;
    holder->freeing_bytes += input->size;
    holder->freeing_client = attempt->task_class->client->peer.id;
}

static bool is_movable(const struct attempt *attempt)
{
    const struct needs *needs = &attempt->task_class->needs;
    if (attempt->life || attempt->is_rank)
        return false;
    if (attempt->is_cpu_task || needs_are_bound(needs) || needs->gpus)
        return false;
    return attempt->task->recall_count < RECALL_LIMIT;
}

void attempts_enable(struct scheduler *scheduler, struct attempt *attempt)
{
    assert(attempt->task && !attempt->can_start);
    const struct task *task = attempt->task;
    struct worker *worker = attempt->worker;
    attempt->can_start = true;
    attempt->since = scheduler->now;
    if (attempt->is_aside)
        return;
    if (!attempt->is_cpu_task)
        worker->busy_share += attempt->share;

    /*
     * Tasks that would add to a worker's memory wait for these bytes to be freed. They are counted
     * only now, because until now this attempt could have been waiting for such a task.
     */
    for (uint32_t i = 0; i < task->input_count; i++)
        if (edge_is_last_use(&task->inputs[i]))
            note_freed_input(attempt, task->inputs[i].buffer);

    if (!task->function->is_command) /* only a command's start is reported */
        steps_on_started(scheduler, attempt);
    if (is_movable(attempt)) {
        list_push_back(&worker->movable, &attempt->movable_entry);
        worker->movable_count++;
        worker_mark_as_victim(scheduler, worker);
    }
}

/* ---- Removing ---- */

static void remove_freed_bytes(struct scheduler *scheduler, struct attempt *attempt)
{
    struct worker *holder = attempt->frees_on ? worker_by_id(scheduler, attempt->frees_on) : NULL;
    if (!holder)
        return;
    assert(holder->freeing_bytes >= attempt->freed_bytes);
    holder->freeing_bytes -= attempt->freed_bytes;
    attempt->frees_on = attempt->freed_bytes = 0;
    if (holder->dispatch.has_refused)
        worker_wake(scheduler, holder);
}

struct task *attempts_remove(struct scheduler *scheduler, struct attempt *attempt)
{
    loads_remove(scheduler, attempt);
    family_on_attempt_stopped(scheduler, attempt->id);
    remove_freed_bytes(scheduler, attempt);
    fair_share_correct(scheduler, attempt, min_u64(attempt->time_taken, LONGEST_ESTIMATE));
    if (attempt->deferred)
        attempt_end_deferral(scheduler, attempt);
    if (attempt->gang)
        gang_disband(scheduler, attempt);
    else if (attempt->runs_alone)
        attempt_release_worker(scheduler, attempt);

    struct task *task = attempt->task;
    if (task) {
        assert(task->attempt == attempt && task->state == TASK_ASSIGNED);
        task->attempt = NULL;
    }
    task_class_release(attempt->task_class);
    attempt_fix_in_place(attempt);
    id_map_remove(&scheduler->attempts->by_id, attempt->id);
    free(attempt);
    return task;
}

/* ---- Standing aside ---- */

/* Tasks must not go on waiting at a worker for what an attempt may now keep for good. */
static void place_queued_tasks_again(struct scheduler *scheduler, const struct host *host)
{
    struct list tasks;
    list_init(&tasks);
    list_each(worker, &host->members, struct worker, member.entry)
        placement_empty_queues(scheduler, worker, &tasks);
    placement_consider_all(scheduler, &tasks);
}

static bool keeps_anything(const struct attempt *attempt)
{
    return !host_amounts_are_zero(attempt->held) || attempt_kept_share(attempt) > 0 ||
           attempt->task_class->needs.resources.list.count > 0;
}

void attempts_stand_aside(struct scheduler *scheduler, struct attempt *attempt, bool is_settled)
{
    loads_remove(scheduler, attempt);
    remove_freed_bytes(scheduler, attempt);
    attempt_fix_in_place(attempt);
    if (attempt->runs_alone && !attempt->gang)
        attempt_release_worker(scheduler, attempt);
    attempt->runs_alone = false;

    attempt->is_aside = true;
    attempt->is_settled = is_settled;
    attempt->aside_since = scheduler->now;
    attempt->held.cpus = attempt_is_life(attempt) ? attempt->task_class->needs.host.cpus : 0;
    loads_add(scheduler, attempt);
    if (keeps_anything(attempt))
        place_queued_tasks_again(scheduler, attempt->worker->host);
}

/* Keeps a consumer from being placed, or placed again, before that input exists. */
static void hold_back_edge(struct scheduler *scheduler, struct edge *edge)
{
    struct task *consumer = edge->consumer;
    if (!edge->is_missing)
        consumer->missing_count++;
    if (!edge->is_unplaced)
        consumer->unplaced_count++;
    edge->is_missing = true;
    edge->is_unplaced = true;

    if (consumer->queue)
        queue_remove(scheduler, consumer);
    if (consumer->group)
        group_leave_line(scheduler, consumer->group);
}

void attempts_begin_waiting(struct scheduler *scheduler, struct attempt *attempt)
{
    struct task *task = attempt->task;
    attempts_stand_aside(scheduler, attempt, /* is_settled */ false);
    if (attempt->has_waited)
        return;
    attempt->has_waited = true;
    task->function->has_waited = true;

    /*
     * Its worker returns those that have run ahead, since only it knows whether they have started.
     */
    task_each_output(output, task)
        list_each(edge, &output->consumers, struct edge, entry)
            hold_back_edge(scheduler, edge);
}

void attempts_end_waiting(struct scheduler *scheduler, struct attempt *attempt)
{
    loads_remove(scheduler, attempt);
    attempt->is_aside = false;
    attempt->time_aside += scheduler->now - attempt->aside_since;
    attempt->held = needs_held_on(&attempt->task_class->needs, attempt->worker);
    loads_add(scheduler, attempt);
}

/* ---- Taking tasks back ---- */

/* A call that has started must not be stopped, so its worker decides which calls come back. */
static void hold_back_attempt(struct scheduler *scheduler, struct attempt *attempt)
{
    if (attempt_is_call(attempt))
        attempts_recall_calls(scheduler, attempt);
    else if (!attempt->is_settled)
        attempts_retract(scheduler, attempt);
}

void attempts_recall_calls(struct scheduler *scheduler, const struct attempt *call)
{
    struct instance *instance = instance_by_id(scheduler, call->life);
    if (!instance || instance->is_recalling || !instance->life->attempt ||
        instance->life->attempt->worker != call->worker)
        return;
    instance->is_recalling = true;
    SEND(scheduler, &call->worker->peer, recall_calls, .life = call->life);
}

/*
 * A consumer that had run ahead would otherwise keep its place on the worker, which the buffer's
 * producer may need.
 */
void attempts_hold_back_consumers(struct scheduler *scheduler, struct buffer *buffer)
{
    list_each(edge, &buffer->consumers, struct edge, entry) {
        hold_back_edge(scheduler, edge);
        if (edge->consumer->attempt)
            hold_back_attempt(scheduler, edge->consumer->attempt);
    }
}

static void take_back_from_group(struct scheduler *scheduler, const struct task *task)
{
    task->group->is_broken = true;
    if (task->instance && task->instance->is_constructed)
        task->group->has_lost_state = true;
    group_review_soon(scheduler, task->group);
}

static void take_back_instance(struct instance *instance)
{
    instance->is_constructed = false;
    instance->is_recalling = false;
    instance->awaits_returns = instance->call_count > 0;
}

/* Undoes what a task's attempt has done to the task and to its consumers. */
static void take_back(struct scheduler *scheduler, struct task *task)
{
    task->was_placed = true;
    task->sent_to = 0;
    if (task->group)
        take_back_from_group(scheduler, task);
    if (task->instance)
        take_back_instance(task->instance);
    if (task->call)
        call_mark_unsent(scheduler, task->call);
    if (task->tries > 0 || task_is_tracked(task))
        journal_log_progress(scheduler, task);
    steps_on_taken_back(scheduler, task);
    task_each_output(output, task) {
        journal_log_description(scheduler, output, 0, (struct span){0}, (struct span){0});
        attempts_hold_back_consumers(scheduler, output);
    }
}

void attempts_retract(struct scheduler *scheduler, struct attempt *attempt)
{
    struct task *task = attempt->task;
    attempt_revoke(scheduler, attempt);
    attempt->is_retracted = true;
    task->state = TASK_RETRACTED;
    take_back(scheduler, task);
}

/* Returns the task that waits for a retracted attempt to stop, or NULL if that has failed since. */
static struct task *retracted_task(const struct scheduler *scheduler, const struct attempt *attempt)
{
    const struct buffer *output = buffer_by_id(scheduler, attempt->first_output);
    return output && output->task->state == TASK_RETRACTED ? output->task : NULL;
}

struct task *attempts_withdraw(struct scheduler *scheduler, struct attempt *attempt)
{
    struct task *retracted = attempt->is_retracted ? retracted_task(scheduler, attempt) : NULL;
    struct task *task = attempts_remove(scheduler, attempt);
    if (task)
        take_back(scheduler, task);
    else
        task = retracted;
    if (task)
        task->state = TASK_WAITING;
    return task;
}

void attempts_requeue(struct scheduler *scheduler, struct attempt *attempt)
{
    struct task *task = attempts_withdraw(scheduler, attempt);
    if (task)
        placement_consider(scheduler, task, QUEUE_FRONT);
}

bool attempts_spend_retry(struct scheduler *scheduler, struct attempt *attempt, const char *cause)
{
    struct task *task = attempt->task;
    if (task->retries_left == 0)
        return false;
    task->retries_left--;
    task->failed_on = attempt->worker->peer.id;
    incidents_add_retry(scheduler, task, attempt->worker, cause);
    steps_on_retry(scheduler, attempt, cause);
    return true;
}
