/*
 * Applies the scheduler's messages, and the changes of the session, to the client's records. These
 * functions are for the I/O thread, and need the lock. The caller then wakes the threads that wait.
 */
#pragma once

#include "common/base/error.h"

#include <treadle/treadle.h>

/* Handles a batch of encoded messages, and stops at the first that is malformed or unexpected. */
bool inbox_on_messages(treadle_client *client, struct span messages, struct error *err);

/* Catches up with a scheduler that has restarted, and that now has this incarnation. */
bool inbox_on_restart(treadle_client *client, uint64_t incarnation, struct error *err);

/* Records why the session has ended, and fails all that was pending. Call it only once. */
void inbox_on_session_end(treadle_client *client, const struct error *reason);
