/*
 * An attempt's life, from its creation to its removal, and the totals of each worker's load that go
 * with it. tasks/assign.h sends new attempts to their workers.
 */
#pragma once

#include "proto/codec/message.h"

struct attempt;
struct buffer;
struct scheduler;
struct task;
struct worker;

/*
 * A task is stolen from a worker at most this often, so that two workers that are both short of
 * memory do not pass it back and forth.
 */
enum {
    RECALL_LIMIT = 3
};

/* Creates an attempt at a waiting or queued task, and counts it as load. It sends nothing. */
struct attempt *attempts_create(struct scheduler *scheduler, uint64_t id, struct task *task,
                                struct worker *worker);

/*
 * Creates the record of an attempt that a worker reports after a restart, and that is not wanted.
 * It tells the worker to stop the attempt.
 */
void attempts_create_revoked(struct scheduler *scheduler, struct worker *worker,
                             const struct msg_running_attempt *running);

/* Notes that all the inputs of an attempt's task now exist. */
void attempts_enable(struct scheduler *scheduler, struct attempt *attempt);

/*
 * Frees an attempt that has stopped. Returns its task, whose state the
 * caller sets, or NULL if the attempt was revoked.
 */
struct task *attempts_remove(struct scheduler *scheduler, struct attempt *attempt);

/*
 * Frees an attempt that has no result. Returns its task, which is left waiting, or NULL if the task
 * has ended.
 */
struct task *attempts_withdraw(struct scheduler *scheduler, struct attempt *attempt);

/* Withdraws an attempt, and places its task again. */
void attempts_requeue(struct scheduler *scheduler, struct attempt *attempt);

/*
 * Revokes an attempt without failing its task. The task is placed again once the worker has
 * reported that the attempt has stopped.
 */
void attempts_retract(struct scheduler *scheduler, struct attempt *attempt);

/*
 * Marks a buffer as missing for all its consumers, because no attempt is making it any more. Those
 * that had run ahead are taken out of their queues, or retracted.
 */
void attempts_hold_back_consumers(struct scheduler *scheduler, struct buffer *buffer);

/*
 * Uses up one of the task's retries for an attempt that has failed, so that its next attempt goes
 * to another worker. Returns false if it has none left.
 */
bool attempts_spend_retry(struct scheduler *scheduler, struct attempt *attempt, const char *cause);
