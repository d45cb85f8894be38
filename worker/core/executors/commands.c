/*
 * The same messages go to both sides. Their field `attempt` holds an attempt id on the scheduler's
 * side and a launch id on the executor's, so relaying a message means translating that field.
 */
#include "worker/core/executors/commands.h"

#include "worker/core/executors/lane.h"

/* ---- From an executor to the scheduler ---- */

static bool on_started(struct worker_context *context, const struct executor *executor,
                       struct msg_started started, struct error *err)
{
    struct attempt *attempt = lanes_find_reported(executor, started.attempt, err);
    if (!attempt)
        return false;
    attempt->has_started = true;
    started.attempt = attempt->id;
    must(message_encode(&context->outbox, MSG_started, &started));
    return true;
}

static bool on_printed(struct worker_context *context, const struct executor *executor,
                       struct msg_printed printed, struct error *err)
{
    const struct attempt *attempt = lanes_find_reported(executor, printed.attempt, err);
    if (!attempt)
        return false;
    printed.attempt = attempt->id;
    must(message_encode(&context->outbox, MSG_printed, &printed));
    return true;
}

static bool on_piece(struct worker_context *context, const struct executor *executor,
                     struct msg_piece piece, struct error *err)
{
    const struct attempt *attempt = lanes_find_reported(executor, piece.attempt, err);
    if (!attempt)
        return false;
    piece.attempt = attempt->id;
    must(message_encode(&context->outbox, MSG_piece, &piece));
    return true;
}

static bool on_exited(const struct executor *executor, struct msg_exited exited, struct error *err)
{
    struct attempt *attempt = lanes_find_reported(executor, exited.launch, err);
    if (!attempt)
        return false;
    attempt->has_exited = true;
    return true;
}

bool commands_on_report(struct worker_context *context, const struct executor *executor,
                        const struct message *message, struct error *err)
{
    assert(executor->is_shell);
    switch (message->type) {
    case MSG_started:
        return on_started(context, executor, message->started, err);
    case MSG_printed:
        return on_printed(context, executor, message->printed, err);
    case MSG_piece:
        return on_piece(context, executor, message->piece, err);
    case MSG_exited:
        return on_exited(executor, message->exited, err);
    default:
        return message_unexpected(message, err);
    }
}

/* ---- From the scheduler to an executor ---- */

static const struct attempt *launched_command(const struct attempt_table *attempts, uint64_t id)
{
    const struct attempt *attempt = attempt_table_get(attempts, id);
    return attempt && attempt->is_command && attempt->lane ? attempt : NULL;
}

void commands_on_piece_taken(const struct attempt_table *attempts,
                             const struct msg_piece_taken *taken)
{
    const struct attempt *attempt = launched_command(attempts, taken->attempt);
    if (attempt)
        SEND_TO_EXECUTOR(attempt->lane->executor, piece_taken, .attempt = attempt->launch,
                         .number = taken->number);
}

void commands_on_unfollowed(const struct attempt_table *attempts,
                            const struct msg_unfollowed *unfollowed)
{
    const struct attempt *attempt = launched_command(attempts, unfollowed->attempt);
    if (attempt)
        SEND_TO_EXECUTOR(attempt->lane->executor, unfollowed, .attempt = attempt->launch);
}

void commands_repeat_pieces(struct executors *executors)
{
    list_each(executor, &executors->all, struct executor, entry)
        if (executor->is_shell && executor->in_flight > 0)
            SEND_TO_EXECUTOR(executor, repeat_pieces, );
}
