/*
 * An attempt's life, from its creation to its removal. tasks/assign.h sends new attempts to their
 * workers.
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

/*
 * Creates an attempt at a waiting or queued task, and counts it as load. It sends nothing. For a
 * call, `callee` is the id of the life that is to run it. Otherwise it is 0.
 */
struct attempt *attempts_create(struct scheduler *scheduler, uint64_t id, struct task *task,
                                struct worker *worker, uint64_t callee);

/*
 * Creates the record of an attempt that a worker reports after a restart, and that is not wanted.
 * It tells the worker to stop the attempt.
 */
void attempts_create_revoked(struct scheduler *scheduler, struct worker *worker,
                             const struct msg_running_attempt *running);

/* Notes that all the inputs of an attempt's task now exist. */
void attempts_enable(struct scheduler *scheduler, struct attempt *attempt);

/*
 * Has an attempt give up its turn, and its cores unless it is a life that has asked for some. It
 * keeps its RAM and its resources. `is_settled` says that its function has returned.
 */
void attempts_stand_aside(struct scheduler *scheduler, struct attempt *attempt, bool is_settled);

/*
 * The same, for a running task that waits for others. Afterwards it takes its turn again at once,
 * even if the worker has started another task meanwhile.
 */
void attempts_begin_waiting(struct scheduler *scheduler, struct attempt *attempt);
void attempts_end_waiting(struct scheduler *scheduler, struct attempt *attempt);

/* Asks for the calls back that the instance of this one has not launched. */
void attempts_recall_calls(struct scheduler *scheduler, const struct attempt *call);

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
