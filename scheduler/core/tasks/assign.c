/*
 * Most attempts are sent at once. Some are deferred, and their workers' devices get nothing
 * else meanwhile:
 *
 * - A task with several GPUs waits until all the members of its gang have emptied their GPUs.
 * - A task that runs at most once waits until the journal knows which worker it is going to. After
 *   a restart the scheduler can then tell whether the task may have run. So does a life.
 * - A task that may have brought workers down waits until it is alone on its worker.
 */
#include "scheduler/core/tasks/assign.h"

#include "scheduler/core/data/replicas.h"
#include "scheduler/core/data/updates.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/needs.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/tasks/attempts.h"
#include "scheduler/core/tasks/gang.h"
#include "scheduler/core/tasks/losses.h"
#include "scheduler/core/tasks/placement.h"
#include "scheduler/core/tasks/pull.h"

#include <assert.h>

/* This many of an output's first consumers pull their other inputs along. */
enum {
    PULLING_CONSUMERS = 4
};

struct assign {
    VEC(uint64_t) inputs, last_uses; /* for the message that is being built */
};

struct assign *assign_create(void)
{
    return NEW(struct assign);
}

void assign_destroy(struct assign *assign)
{
    vec_free(&assign->inputs);
    vec_free(&assign->last_uses);
    free(assign);
}

/* ---- Sending ---- */

static bool takes_part_of_device(const struct attempt *attempt)
{
    return !attempt->is_cpu_task && attempt->share < WHOLE_SHARE;
}

/* A command's arguments end with what only the scheduler knows: its try, its GPUs and its share. */
static void encode_command_args(const struct scheduler *scheduler, const struct attempt *attempt,
                                struct bytes *args)
{
    const struct task *task = attempt->task;
    const char *device_ids[GANG_LIMIT];
    size_t count = attempt->gang ? attempt->gang->members.count : 0;
    for (size_t i = 0; i < count; i++)
        device_ids[i] = worker_by_id(scheduler, attempt->gang->members.items[i])->device_id;
    must(bytes_append(args, task->args.data, task->args.size));
    must(ENCODE(args, command, .try = task->tries + 1, .devices = {device_ids, count},
                .is_sharing = takes_part_of_device(attempt)));
}

/* Lists the task's inputs for the `assign` message, and has the worker fetch the ready ones. */
static void prepare_inputs(struct scheduler *scheduler, const struct task *task,
                           struct worker *worker)
{
    struct assign *assign = scheduler->assign;
    assign->inputs.count = 0;
    assign->last_uses.count = 0;
    for (uint32_t i = 0; i < task->input_count; i++) {
        struct buffer *input = task->inputs[i].buffer;
        must(vec_push(&assign->inputs, buffer_id(input)));
        if (edge_is_last_use(&task->inputs[i]) && !task->instance && !task->group)
            must(vec_push(&assign->last_uses, i));
        if (input->state == BUFFER_READY)
            replicas_provide(scheduler, input, worker);
    }
}

static void describe_life(struct msg_assign *message, const struct attempt *attempt)
{
    const struct actor *actor = attempt->task->instance->actor;
    message->concurrency = actor ? actor->concurrency : 1;
    message->is_generator = actor && actor->is_generator;
    message->kept_share = attempt_kept_share(attempt);
}

static void send_attempt(struct scheduler *scheduler, const struct attempt *attempt)
{
    const struct assign *assign = scheduler->assign;
    const struct task *task = attempt->task;
    const struct needs *needs = &task->task_class->needs;
    struct worker *worker = attempt->worker;
    if (task->was_placed && worker->drops.count > 0)
        updates_flush(worker); /* the drop of an earlier attempt's outputs must come first */
    prepare_inputs(scheduler, task, worker);
    function_send(scheduler, task->function, worker);

    struct bytes command_args = {0};
    struct span args = task->args;
    if (task->function->is_command) {
        encode_command_args(scheduler, attempt, &command_args);
        args = bytes_span(&command_args);
    }
    struct msg_assign message = {
        .attempt = attempt->id,
        .task = task->id,
        .function = task->function->definition.message.id,
        .inputs = {assign->inputs.items, assign->inputs.count},
        .output_count = task->output_count,
        .args = args,
        .last_uses = {assign->last_uses.items, assign->last_uses.count},
        .memory = task->memory,
        .share = takes_part_of_device(attempt) ? attempt->share : 0,
        .time_limit = task->time_limit,
        .is_suspect = task->is_suspect,
        .is_cpu_task = attempt->is_cpu_task,
        .cpus = needs->host.cpus,
        .host_memory = needs->host.memory,
        .depth = task->depth,
        .priority = (uint32_t)task->priority,
        .is_rank = attempt->is_rank,
        .life = attempt->life,
    };
    if (task->instance)
        describe_life(&message, attempt);
    must(message_encode(peer_outbox(scheduler, &worker->peer), MSG_assign, &message));
    bytes_free(&command_args);
}

/* ---- Deferring ---- */

static void send_if_allowed(struct scheduler *scheduler, struct attempt *attempt)
{
    if (!journal_log_has_written(scheduler, attempt->deferred->journal_entry))
        return;
    if (attempt->runs_alone && attempt->worker->attempt_count > 1)
        return;
    if (attempt->gang) {
        gang_vacate(scheduler, attempt);
        if (gang_awaited_member(scheduler, attempt))
            return;
    }
    attempt_end_deferral(scheduler, attempt);
    send_attempt(scheduler, attempt);
}

static void defer_attempt(struct scheduler *scheduler, struct attempt *attempt)
{
    struct task *task = attempt->task;
    attempt_defer_send(scheduler, attempt);
    if (task->task_class->needs.gpus)
        gang_form(attempt);
    if (task_is_tracked(task)) {
        task->sent_to = attempt->worker->peer.id;
        journal_log_progress(scheduler, task);
        attempt->deferred->journal_entry = journal_log_hurry(scheduler);
    }
    send_if_allowed(scheduler, attempt);
}

static bool can_still_be_sent(const struct scheduler *scheduler, const struct attempt *attempt)
{
    if (!attempt->task)
        return false;
    if (attempt->gang)
        return gang_is_whole(scheduler, attempt);
    return needs_are_accepted(&attempt->task_class->needs, attempt->worker);
}

void assign_run_deferred(struct scheduler *scheduler)
{
    list_each(deferred, &scheduler->attempts->deferred, struct deferred_send, entry) {
        if (can_still_be_sent(scheduler, deferred->attempt))
            send_if_allowed(scheduler, deferred->attempt);
        else
            attempts_requeue(scheduler, deferred->attempt);
    }
}

/* ---- Assigning ---- */

static void place_consumers_of(struct scheduler *scheduler, struct buffer *output,
                               struct worker *worker)
{
    struct task *pulling[PULLING_CONSUMERS];
    size_t count = 0;
    list_each(edge, &output->consumers, struct edge, entry) {
        struct task *consumer = edge->consumer;
        if (edge->is_unplaced)
            consumer->unplaced_count--;
        edge->is_unplaced = false;
        if (consumer->unplaced_count == 0)
            placement_consider(scheduler, consumer, count == 0 ? QUEUE_FRONT : QUEUE_BACK);
        if (count < PULLING_CONSUMERS)
            pulling[count] = consumer;
        if (++count == scheduler->options.slice) /* the rest would not fit a worker's queue */
            break;
    }
    if (count == 0)
        return;

    bool is_size_unknown = output->task->function->mean_duration == 0;
    if (is_size_unknown || estimate_size(output) > 0)
        updates_forecast(scheduler, worker, output);

    /* They pull in reverse, so that what the first needs ends up in front. */
    for (size_t i = min_u64(count, PULLING_CONSUMERS); i-- > 0;)
        pull_producers(scheduler, pulling[i], worker);
}

void assign_place_consumers(struct scheduler *scheduler, const struct attempt *attempt)
{
    for (uint32_t i = attempt->output_count; i-- > 0;)
        place_consumers_of(scheduler, &attempt->task->outputs[i], attempt->worker);
}

void assign_task(struct scheduler *scheduler, struct task *task, struct worker *worker)
{
    assert((task->queue || task->group) && scheduler->phase == PHASE_RUNNING);
    struct attempt *attempt =
        attempts_create(scheduler, attempt_next_id(scheduler), task, worker, 0);
    attempt->runs_alone = losses_require_isolation(scheduler, task);
    if (task->task_class->needs.gpus || task_is_tracked(task) || attempt->runs_alone)
        defer_attempt(scheduler, attempt);
    else
        send_attempt(scheduler, attempt);
    assign_place_consumers(scheduler, attempt);
}

void assign_call(struct scheduler *scheduler, struct task *task, const struct instance *instance)
{
    const struct task *life = instance->life;
    send_attempt(scheduler, attempts_create(scheduler, attempt_next_id(scheduler), task,
                                            life->attempt->worker, life->id));
}
