/* Relays the messages about a running command between its shell executor and the scheduler. */
#pragma once

#include "worker/core/executors/executor.h"
#include "worker/core/model/attempt.h"

/*
 * Handles a shell executor's `started`, `printed`, `piece` or `exited`. Any other message is an
 * error, and so is a launch that the executor does not have.
 */
bool commands_on_report(struct worker_context *context, const struct executor *executor,
                        const struct message *message, struct error *err);

/* These two pass the scheduler's message on. They ignore it unless the command is launched. */
void commands_on_piece_taken(const struct attempt_table *attempts,
                             const struct msg_piece_taken *taken);
void commands_on_unfollowed(const struct attempt_table *attempts,
                            const struct msg_unfollowed *unfollowed);

/* Asks each busy shell executor to repeat the output that its follower has not confirmed. */
void commands_repeat_pieces(struct executors *executors);
