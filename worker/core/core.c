/*
 * Puts the core together, and passes each event and message to the module that handles it. The
 * folders below this one are layers, each of which uses only those before it:
 *
 *   model/      the context, the functions' definitions, and the record of an attempt
 *   executors/  executors, their lanes, and when they start and stop
 *   memory/     the pool, replicas, spilling and transfers
 *   attempts/   an attempt's way from its assignment to its end
 */
#include "worker/core/core.h"

#include "worker/core/attempts/actors.h"
#include "worker/core/attempts/assignment.h"
#include "worker/core/attempts/executor_exit.h"
#include "worker/core/attempts/leases.h"
#include "worker/core/attempts/pipeline.h"
#include "worker/core/attempts/ranks.h"
#include "worker/core/attempts/results.h"
#include "worker/core/attempts/waiting.h"
#include "worker/core/executors/commands.h"
#include "worker/core/executors/lane.h"
#include "worker/core/executors/lifecycle.h"
#include "worker/core/executors/trim.h"
#include "worker/core/memory/memory.h"
#include "worker/core/memory/retained_blocks.h"
#include "worker/core/rejoin.h"

#include <assert.h>

struct worker_core {
    struct worker_context context;
    struct definitions definitions;
    struct attempt_table attempts;
    struct executors executors;
    struct memory memory;
    struct pipeline pipeline;

    struct decoder decoder;
    bool is_dismissed;
};

struct worker_core *worker_core_create(const struct worker_options *options)
{
    struct worker_core *core = NEW(struct worker_core);
    context_init(&core->context, options);
    definitions_init(&core->definitions);
    attempt_table_init(&core->attempts);
    executors_init(&core->executors, &core->context, &core->attempts);
    memory_init(&core->memory, &core->context, &core->attempts, &core->executors);
    core->pipeline = (struct pipeline){
        .context = &core->context,
        .definitions = &core->definitions,
        .attempts = &core->attempts,
        .executors = &core->executors,
        .memory = &core->memory,
    };
    pipeline_init(&core->pipeline);
    return core;
}

void worker_core_destroy(struct worker_core *core)
{
    assignment_revoke_all(&core->pipeline);
    map_free(&core->pipeline.actors.by_life);
    memory_free(&core->memory);
    executors_free(&core->executors);
    attempt_table_free(&core->attempts);
    definitions_free(&core->definitions);
    context_free(&core->context);
    decoder_free(&core->decoder);
    free(core);
}

/* ---- The scheduler's messages ---- */

/* The scheduler has already revoked the function's attempts. */
static void on_forget_function(struct worker_core *core, uint64_t id)
{
    const struct task_function *function = definitions_get(&core->definitions, id);
    if (!function)
        return;
    executors_forget_function(&core->executors, function);
    definitions_remove(&core->definitions, id);
}

static void on_forecast(struct worker_core *core, struct numbers pairs)
{
    for (size_t i = 0; i + 1 < pairs.count; i += 2)
        replica_set_next_use(&core->memory, pairs.items[i], pairs.items[i + 1]);
}

static void on_drop(struct worker_core *core, struct numbers buffers)
{
    for (size_t i = 0; i < buffers.count; i++)
        replica_discard(&core->memory, buffers.items[i]);
}

static bool on_scheduler_message(void *receiver, const struct message *message, struct error *err)
{
    struct worker_core *core = receiver;
    switch (message->type) {
    case MSG_code:
        return definitions_add_code(&core->definitions, &message->code, err);
    case MSG_function:
        return definitions_add(&core->definitions, &message->function, err);
    case MSG_forget_function:
        on_forget_function(core, message->forget_function.id);
        return true;

    case MSG_forget_program:
        executors_forget_program(&core->executors, message->forget_program.program);
        return true;
    case MSG_assign:
        return assignment_accept(&core->pipeline, &message->assign, err);
    case MSG_revoke:
        assignment_revoke(&core->pipeline, message->revoke.attempt);
        return true;
    case MSG_recall:
        assignment_recall(&core->pipeline, message->recall.attempts);
        return true;

    case MSG_recall_calls:
        actors_recall_calls(&core->pipeline, message->recall_calls.life);
        return true;
    case MSG_met:
        ranks_on_met(&core->pipeline, &message->met);
        return true;
    case MSG_commit:
        ranks_on_commit(&core->pipeline, &message->commit);
        return true;
    case MSG_ready:
        fetch_on_ready(&core->memory, &message->ready);
        return true;
    case MSG_forecast:
        on_forecast(core, message->forecast.pairs);
        return true;
    case MSG_drop:
        on_drop(core, message->drop.buffers);
        return true;
    case MSG_echo:
        SEND_TO_SCHEDULER(&core->context, echo, .buffer = message->echo.buffer);
        return true;

    case MSG_piece_taken:
        commands_on_piece_taken(&core->attempts, &message->piece_taken);
        return true;
    case MSG_unfollowed:
        commands_on_unfollowed(&core->attempts, &message->unfollowed);
        return true;

    case MSG_vacate:
        headroom_on_vacate(&core->pipeline, message->vacate.attempt);
        return true;
    case MSG_reoccupy:
        headroom_on_reoccupy(&core->pipeline);
        return true;
    case MSG_dismiss:
        core->is_dismissed = true;
        return true;
    default:
        return message_unexpected(message, err);
    }
}

/* ---- An executor's messages ---- */

struct executor_receiver {
    struct worker_core *core;
    struct executor *executor;
};

static bool on_overwriting(const struct executor *executor, uint64_t launch, struct error *err)
{
    struct attempt *attempt = lanes_find_reported(executor, launch, err);
    if (!attempt)
        return false;
    attempt->has_overwritten = true;
    return true;
}

static bool on_executor_message(void *receiver, const struct message *message, struct error *err)
{
    const struct executor_receiver *pair = receiver;
    struct worker_core *core = pair->core;
    struct executor *executor = pair->executor;
    switch (message->type) {
    case MSG_allocated:
        return lease_on_allocated(executor, &message->allocated, err);
    case MSG_need_lease:
        return lease_on_need(&core->pipeline, executor, ROOM_FOR_LEASE, message->need_lease.launch,
                             message->need_lease.size, err);
    case MSG_need_host_block:
        return lease_on_need(&core->pipeline, executor, ROOM_FOR_HOST_BLOCK,
                             message->need_host_block.launch, message->need_host_block.size, err);
    case MSG_inputs_moved:
        return lease_on_inputs_moved(&core->pipeline, executor, &message->inputs_moved, err);
    case MSG_end_lease:
        lease_end(&core->pipeline, executor);
        return true;

    case MSG_retain_block:
        return retained_blocks_add(&core->memory, executor, &message->retain_block, err);
    case MSG_release_block:
        return retained_blocks_release(&core->memory, executor, message->release_block.id, err);
    case MSG_unmap_slab:
        slabs_on_unmapped(executor, message->unmap_slab.slab);
        return true;

    case MSG_trim:
        trim_on_answer(executor);
        slabs_note_device_freed(&core->memory);
        return true;
    case MSG_trimmed:
        lease_on_trimmed(&core->pipeline, executor);
        return true;

    case MSG_overwriting:
        return on_overwriting(executor, message->overwriting.launch, err);
    case MSG_result:
        return results_add(executor, &message->result, err);
    case MSG_finished:
        return results_on_finished(&core->pipeline, executor, &message->finished, err);
    case MSG_waiting:
        return waiting_on_report(&core->pipeline, executor, &message->waiting, err);
    case MSG_resumable:
        return actors_on_resumable(&core->pipeline, executor, &message->resumable, err);
    case MSG_meet:
        return ranks_on_meet(&core->pipeline, executor, &message->meet, err);
    case MSG_executor_failed:
        executor_on_failed(executor, &message->executor_failed);
        return true;

    default:
        if (executor->is_shell)
            return commands_on_report(&core->context, executor, message, err);
        return message_unexpected(message, err);
    }
}

/* ---- Events ---- */

static void on_executor_started(struct worker_core *core, uint64_t id, struct claims *claims)
{
    struct executor *executor = executors_get(&core->executors, id);
    executor_on_started(&core->executors, executor, claims);
    slabs_map_all(&core->memory, executor);
}

static bool on_executor_sent(struct worker_core *core, uint64_t id, struct span messages,
                             struct error *err)
{
    struct executor_receiver receiver = {core, executors_get(&core->executors, id)};
    executor_review_soon(receiver.executor);
    return message_each(&core->decoder, messages, on_executor_message, &receiver, err);
}

static void on_transfer_ended(struct memory *memory, struct pin *pin, const struct error *failure)
{
    pin_on_ended(memory, pin, failure);
    if (pin_record_of(pin)->fetch_block)
        fetch_on_ended(memory, pin, failure);
}

/* Each module does what has become due, and asks for another turn if it is waiting for a time. */
static void on_turn_ended(struct worker_core *core)
{
    struct memory *memory = &core->memory;
    context_clear_deadline(&core->context);
    fetches_run(memory);
    pipeline_run(&core->pipeline);
    spill_run(memory);
    tiers_run(memory);
    slabs_run(memory);
    lifecycle_run(&core->executors);
    reclaim_end_turn(&memory->reclaim);

    bool is_stuck = admission_is_stuck(&core->pipeline.admission);
    memory_report_usage(memory, is_stuck ? attempt_table_sharing_count(&core->attempts) : 0);
}

bool worker_step(struct worker_core *core, const struct worker_event *event, struct error *err)
{
    struct memory *memory = &core->memory;
    assert(event->now >= core->context.now);
    core->context.now = event->now;
    switch (event->kind) {
    case SCHEDULER_SENT:
        return message_each(&core->decoder, event->messages, on_scheduler_message, core, err);
    case SCHEDULER_RESTARTED:
        headroom_on_reoccupy(&core->pipeline);
        rejoin_scheduler(&core->pipeline, event->id, event->messages);
        break;
    case CLIENT_OFFERED:
        fetch_on_offer(memory, event->id, event->offer);
        break;
    case EXECUTOR_STARTED:
        on_executor_started(core, event->id, event->claims);
        break;
    case EXECUTOR_SENT:
        return on_executor_sent(core, event->id, event->messages, err);
    case EXECUTOR_EXITED:
        executor_exit_handle(&core->pipeline, executors_get(&core->executors, event->id),
                             event->failure, event->size);
        break;
    case SLAB_CREATED:
        slabs_on_created(memory, event->id, event->handle, event->failure);
        break;
    case SLAB_DESTROYED:
        slabs_on_destroyed(memory, event->id);
        break;
    case DEVICE_MEASURED:
        reclaim_on_measured(&memory->reclaim, event->size, event->foreign_bytes);
        break;
    case PORT_FOUND:
        ranks_on_port_found(&core->pipeline, event->id, event->size);
        break;
    case TRANSFER_ENDED:
        on_transfer_ended(memory, event->pin, event->failure);
        break;
    case TRANSFER_RELEASED:
        pin_on_released(memory, event->pin);
        break;
    case PIN_UNREADABLE:
        spill_on_unreadable(memory, pin_record_of(event->pin)->replica, event->failure);
        break;
    case MOVE_ENDED:
        spill_on_move_ended(memory, event->move, event->failure);
        break;
    case WORKER_TURN_ENDED:
        on_turn_ended(core);
        break;
    }
    return true;
}

struct pin *worker_serve(struct worker_core *core, const struct msg_fetch *fetch, struct error *err)
{
    return pin_for_peer(&core->memory, fetch, err);
}

/* ---- What the driver reads ---- */

bool worker_next_action(struct worker_core *core, struct worker_action *action)
{
    return context_take_action(&core->context, action);
}

struct bytes *worker_outbox(struct worker_core *core)
{
    return &core->context.outbox;
}

struct executor_outboxes *worker_executor_outboxes(struct worker_core *core, uint64_t executor)
{
    return &executors_get(&core->executors, executor)->outboxes;
}

uint64_t worker_next_recipient(struct worker_core *core)
{
    const struct executor *executor =
        list_pop(&core->executors.index.recipients, struct executor, entries.recipient);
    return executor ? executor->id : 0;
}

uint64_t worker_deadline(const struct worker_core *core)
{
    return core->context.deadline;
}

const char *worker_problem(const struct worker_core *core)
{
    return core->memory.spill.problem.message;
}

bool worker_is_dismissed(const struct worker_core *core)
{
    return core->is_dismissed;
}

uint64_t worker_held_bytes(const struct worker_core *core)
{
    if (executors_may_hold_device_memory(&core->executors))
        return HELD_BYTES_UNKNOWN;
    return core->memory.usage.pool_bytes;
}

const struct pipeline *worker_core_pipeline(const struct worker_core *core)
{
    return &core->pipeline;
}
