/* Gives tasks to workers. */
#pragma once

#include "common/base/base.h"

struct assign;
struct attempt;
struct instance;
struct scheduler;
struct task;
struct worker;

struct assign *assign_create(void);
void assign_destroy(struct assign *assign);

/*
 * Creates an attempt at a queued task or a rank, and sends it to the worker, now or once it may be
 * sent. The tasks that read its outputs may be queued as a result.
 */
void assign_task(struct scheduler *scheduler, struct task *task, struct worker *worker);

/* The same for a call that has its inputs, and an instance that has been constructed. */
void assign_call(struct scheduler *scheduler, struct task *task, const struct instance *instance);

/* Lets the consumers of an attempt's outputs run ahead, now that the attempt has a worker. */
void assign_place_consumers(struct scheduler *scheduler, const struct attempt *attempt);

/*
 * Sends the deferred attempts that may now be sent, and withdraws those that never will be. It runs
 * at the end of a turn.
 */
void assign_run_deferred(struct scheduler *scheduler);
