/*
 * The client's side of `inspect`, which asks the scheduler for the state of the cluster. Unlike
 * other requests it has no future: its answer is a run of messages, which the I/O thread collects
 * here for the threads that wait in treadle_inspect().
 */
#pragma once

#include "proto/codec/message.h"

#include <treadle/treadle.h>

/* Creates the module's state, before the I/O thread starts. Returns false if memory runs out. */
bool inspection_init(treadle_client *client);

/* Frees the module's state, once no other thread uses the client. */
void inspection_free(treadle_client *client);

/* ---- These are for the I/O thread, and need the lock ---- */

/* Adds a message to the answer that is arriving. `body` is the struct that goes with `type`. */
bool inspection_on_part(treadle_client *client, enum message_type type, const void *body,
                        struct error *err);

/* Completes that answer. The caller wakes the threads that wait. */
bool inspection_on_end(treadle_client *client, const struct msg_inspected *inspected,
                       struct error *err);

/*
 * Drops a partial answer, and asks the restarted scheduler again if a request is unanswered.
 * Returns false if memory runs out.
 */
bool inspection_on_restart(treadle_client *client);
