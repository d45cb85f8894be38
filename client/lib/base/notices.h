/*
 * Notices: the scheduler's reports that no worker can run some of the client's tasks. A notice
 * stands until those tasks can run or are gone. The program reads notices with
 * treadle_next_notice(), and also finds one in the error of a wait that has timed out.
 */
#pragma once

#include "proto/codec/message.h"

#include <treadle/treadle.h>

/* Creates the list of notices, before the I/O thread starts. Returns false if memory runs out. */
bool notices_init(treadle_client *client);

/* Frees the list of notices, once no other thread uses the client. */
void notices_free(treadle_client *client);

/* ---- These need the lock ---- */

/* Appends a standing notice, if there is any, to the error of a wait that has timed out. */
void notices_explain_timeout(const treadle_client *client, struct error *err);

/* ---- These are for the I/O thread, and need the lock ---- */

/* Adds or withdraws a notice. A new one wakes the threads in treadle_next_notice(). */
bool notices_on_unmet_needs(treadle_client *client, const struct msg_unmet_needs *unmet,
                            struct error *err);

/* Forgets every notice, since a scheduler that has restarted reports them anew. */
void notices_on_restart(treadle_client *client);

/* Wakes the threads in treadle_next_notice(), whose calls then fail. */
void notices_on_session_end(treadle_client *client);
