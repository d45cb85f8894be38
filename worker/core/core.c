/* Turns events into calls on the other files of the core. */
#include "worker/core/internal.h"

struct worker_core *worker_core_create(const struct worker_options *options)
{
    struct worker_core *core = NEW(struct worker_core);
    core->options = *options;
    core->options.memory_limit -= options->memory_limit % TREADLE_ALIGNMENT;
    core->deadline = NEVER;
    list_init(&core->codes);
    core->stuck_since = core->unpark_at = NEVER;
    list_init(&core->woken);
    list_init(&core->queue);
    list_init(&core->parked);
    list_init(&core->ready);
    list_init(&core->retries);
    list_init(&core->executors);
    list_init(&core->slabs);
    list_init(&core->requests);
    pool_init(&core->pool);
    spill_init(core);
    return core;
}

static void destroy_function(struct task_function *function)
{
    if (function)
        definition_free(&function->definition);
    free(function);
}

void worker_core_destroy(struct worker_core *core)
{
    for (size_t cursor = 0; core->duties.count > 0;) {
        const struct duty *duty = id_map_any(&core->duties, &cursor);
        duty_revoke(core, duty->attempt);
    }
    for (size_t cursor = 0; core->copies.count > 0;) {
        const struct copy *copy = id_map_any(&core->copies, &cursor);
        copy_drop(core, copy->id);
    }
    map_each(function, &core->functions, struct task_function)
        destroy_function(function);
    list_each(code, &core->codes, struct code, node)
        code_destroy(code);
    slabs_free(core);
    spill_free(core);

    id_map_free(&core->duties);
    id_map_free(&core->copies);
    map_free(&core->functions);
    bytes_free(&core->partial_code);
    bytes_free(&core->outbox);
    vec_free(&core->actions);
    vec_free(&core->scratch);
    decoder_free(&core->decoder);
    free(core);
}

/* ---- Messages ---- */

static bool define_function(struct worker_core *core, const struct msg_function *message,
                            struct error *err)
{
    struct definition definition;
    if (map_get(&core->functions, message->id))
        return fail(err, TREADLE_PROTOCOL, "the function '%s' is defined twice", message->name);
    if (!definition_init(&definition, &core->codes, message, err))
        return false;
    struct task_function *function = NEW(struct task_function);
    function->definition = definition;
    must(map_put(&core->functions, message->id, function));
    return true;
}

/* The scheduler has revoked its attempts already. */
static void forget_function(struct worker_core *core, uint64_t id)
{
    destroy_function(map_remove(&core->functions, id));
    executors_forget_function(core, id);
}

static bool from_scheduler(void *context, const struct message *message, struct error *err)
{
    struct worker_core *core = context;
    struct code *whole;
    switch (message->type) {
    case MSG_code:
        return code_receive(&core->codes, &core->partial_code, &message->code, &whole, err);
    case MSG_function:
        return define_function(core, &message->function, err);
    case MSG_forget_function:
        forget_function(core, message->forget_function.id);
        return true;
    case MSG_assign:
        return duty_assign(core, &message->assign, err);
    case MSG_revoke:
        duty_revoke(core, message->revoke.attempt);
        return true;
    case MSG_piece_taken:
    case MSG_unfollowed:
        command_tell(core, *message);
        return true;
    case MSG_recall:
        duties_recall(core, message->recall.attempts);
        return true;
    case MSG_forecast:
        for (size_t i = 1; i < message->forecast.pairs.count; i += 2)
            copy_forecast(core, message->forecast.pairs.items[i - 1],
                          message->forecast.pairs.items[i]);
        return true;
    case MSG_echo:
        REPORT(core, echo, .buffer = message->echo.buffer);
        return true;
    case MSG_vacate:
        core->is_vacating = true;
        return true;
    case MSG_dismiss:
        core->is_dismissed = true;
        return true;
    case MSG_ready:
        fetch_on_ready(core, &message->ready);
        return true;
    case MSG_drop:
        for (size_t i = 0; i < message->drop.buffers.count; i++)
            copy_drop(core, message->drop.buffers.items[i]);
        return true;
    default:
        return message_unexpected(message, err);
    }
}

struct reporter {
    struct worker_core *core;
    struct executor *executor;
};

static bool from_executor(void *context, const struct message *message, struct error *err)
{
    const struct reporter *reporter = context;
    return launch_on_report(reporter->core, reporter->executor, message, err);
}

/* ---- Events and actions ---- */

static void end_turn(struct worker_core *core)
{
    core->deadline = NEVER;
    fetches_run(core);
    requests_run(core);
    duties_run(core);
    if (core->is_vacating)
        core->is_vacating = !make_way_for_command(core);
    spill_run(core);
    slabs_run(core);
    executors_run(core);

    if (memcmp(&core->usage, &core->reported_usage, sizeof core->usage) != 0)
        must(message_encode(&core->outbox, MSG_usage, &core->usage));
    core->reported_usage = core->usage;
}

bool worker_step(struct worker_core *core, const struct worker_event *event, struct error *err)
{
    core->now = event->now;
    switch (event->kind) {
    case SCHEDULER_SENT:
        return message_each(&core->decoder, event->messages, from_scheduler, core, err);
    case EXECUTOR_SENT:
        return message_each(&core->decoder, event->messages, from_executor,
                            &(struct reporter){core, executor_by_id(core, event->id)}, err);
    case SCHEDULER_RESTARTED:
        rejoin(core, event->id, event->messages);
        break;
    case CLIENT_OFFERED:
        fetch_on_offer(core, event->id, event->offer);
        break;
    case EXECUTOR_STARTED:
        executor_started(core, executor_by_id(core, event->id), event->claims);
        break;
    case EXECUTOR_EXITED:
        executor_exited(core, executor_by_id(core, event->id), event->failure);
        break;
    case SLAB_CREATED:
        slab_created(core, event->id, event->handle, event->failure);
        break;
    case SLAB_DESTROYED:
        slab_destroyed(core, event->id);
        break;
    case TRANSFER_ENDED:
        pin_on_ended(core, event->pin, event->failure);
        break;
    case TRANSFER_RELEASED:
        pin_on_released(core, event->pin);
        break;
    case PIN_SPOILED:
        pin_on_spoiled(core, event->pin, event->failure);
        break;
    case MOVE_ENDED:
        spill_on_moved(core, event->move, event->failure);
        break;
    case WORKER_TURN_ENDED:
        end_turn(core);
        break;
    }
    return true;
}

bool worker_next_action(struct worker_core *core, struct worker_action *action)
{
    if (core->actions_taken == core->actions.count) {
        core->actions_taken = core->actions.count = 0;
        return false;
    }
    *action = core->actions.items[core->actions_taken++];
    return true;
}

struct bytes *worker_outbox(struct worker_core *core)
{
    return &core->outbox;
}

struct executor_outboxes *worker_executor_outboxes(struct worker_core *core, uint64_t executor)
{
    return &executor_by_id(core, executor)->outboxes;
}

const char *worker_problem(const struct worker_core *core)
{
    return core->spill.problem.message;
}

bool worker_is_dismissed(const struct worker_core *core)
{
    return core->is_dismissed;
}

uint64_t worker_held_bytes(const struct worker_core *core)
{
    list_each(executor, &core->executors, struct executor, entry)
        if (!executor->is_shell || executor->in_flight > 0)
            return NEVER;
    return core->usage.pool_bytes;
}

uint64_t worker_deadline(const struct worker_core *core)
{
    return core->deadline;
}
