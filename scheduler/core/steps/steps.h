/*
 * Keeps a job's steps up to date with what happens to their tasks. These are called for every task,
 * and do nothing for one that is not a step's.
 */
#pragma once

#include "proto/codec/message.h"

struct attempt;
struct scheduler;
struct task;

/* The attempt has started. That is reported of a command, and presumed of other tasks. */
void steps_on_started(struct scheduler *scheduler, const struct attempt *attempt);

/* The attempt has printed something. It may have been revoked. */
void steps_on_printed(struct scheduler *scheduler, const struct attempt *attempt,
                      const struct msg_printed *printed);

/* The attempt has run to its end, successfully or not. */
void steps_on_tried(const struct attempt *attempt, uint64_t duration);

/* The attempt has failed, and its task will be tried again. */
void steps_on_retry(struct scheduler *scheduler, const struct attempt *attempt, const char *cause);

/* The task has lost its attempt, and waits again. */
void steps_on_taken_back(struct scheduler *scheduler, const struct task *task);

/* After a restart, no worker has the task. A try that the restart has cut off still counts. */
void steps_on_resumed(struct task *task);

/* The task is being concluded, which ends its step. */
void steps_on_concluded(struct scheduler *scheduler, const struct task *task);
