/*
 * A host's *waiters* are the workers that have passed over a task for want of its cores or RAM.
 * When some come free, the waiters are woken one at a time, and only for as long as enough is left
 * for any of them. So the end of a task costs the same however many workers share its host.
 */
#pragma once

#include "scheduler/core/model/worker.h"

/* Lists the worker as waiting for `wanted`, until it is woken for that. */
void waiters_add(struct worker *worker, struct host_amounts wanted);

/* Notes that the host may now have what its waiters want. waiters_wake_next() wakes them. */
void waiters_notify(struct scheduler *scheduler, struct host *host);

/* Wakes the host's longest waiter, if it has any. */
void waiters_wake_first(struct scheduler *scheduler, struct host *host);

/*
 * Wakes one waiter of a host that has been notified. Returns false if none is worth waking. Call it
 * once every worker that was awake has taken what it can.
 */
bool waiters_wake_next(struct scheduler *scheduler);

/* Lists a worker that has passed over a task with several GPUs, until it is woken for that. */
void waiters_add_for_gpus(struct worker *worker);

/* Wakes all those of one host, since the GPU of `freed` may now be had. */
void waiters_wake_for_gpus(struct scheduler *scheduler, const struct worker *freed);

/* Takes a worker that is leaving off both lists. */
void waiters_forget(struct worker *worker);
