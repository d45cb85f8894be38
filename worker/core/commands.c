/* Passes what is said of a command between its executor, by launch, and the scheduler, by attempt.
 */
#include "worker/core/internal.h"

bool command_on_report(struct worker_core *core, const struct executor *executor,
                       const struct message *message, struct error *err)
{
    enum message_type type = message->type;
    if (!executor->is_shell ||
        (type != MSG_started && type != MSG_printed && type != MSG_piece && type != MSG_exited))
        return message_unexpected(message, err);

    /* Each of these starts with the launch. */
    struct duty *duty = duty_with_launch(executor, message->started.attempt);
    if (!duty)
        return fail(err, TREADLE_PROTOCOL, "it has no launch %lu", message->started.attempt);
    duty->has_started |= type == MSG_started;
    if (type == MSG_exited) {
        duty->time_limit = 0; /* the time that its reader takes is not the command's */
    } else {
        struct message report = *message;
        report.started.attempt = duty->attempt;
        must(message_encode(&core->outbox, type, &report.started));
    }
    return true;
}

void command_tell(struct worker_core *core, struct message message)
{
    const struct duty *duty = id_map_get(&core->duties, message.unfollowed.attempt);
    if (!duty || !duty->is_command || !duty->lane)
        return;
    message.unfollowed.attempt = duty->launch; /* both start with that */
    must(
        message_encode(&duty->lane->executor->outboxes.control, message.type, &message.unfollowed));
}

void commands_on_restart(struct worker_core *core)
{
    list_each(executor, &core->executors, struct executor, entry)
        if (executor->is_shell && executor->in_flight > 0)
            COMMAND(executor, repeat_pieces, );
}
