/*
 * Ties the clients of tasks to their parents, and cancels the subtasks of a parent that is stopped.
 */
#pragma once

#include "proto/codec/message.h"

struct client;
struct scheduler;

/* These handle the messages of the same names. */
void nesting_on_nest(struct scheduler *scheduler, struct client *client,
                     const struct msg_nest *nest);
void nesting_on_unnest(struct scheduler *scheduler, struct client *client,
                       const struct msg_unnest *unnest);

/* Cancels the unfinished tasks that the client has submitted for its present parent, if any. */
void nesting_cancel_subtasks(struct scheduler *scheduler, struct client *client);

/* After a restart of the scheduler, notes which parents have not been adopted. */
void nesting_resume(struct scheduler *scheduler);
