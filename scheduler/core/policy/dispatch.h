/* Decides which task each worker gets next, and when. worker_wake() has a worker considered. */
#pragma once

#include "common/base/base.h"

struct dispatch;
struct scheduler;
struct worker;

struct dispatch *dispatch_create(void);
void dispatch_destroy(struct dispatch *dispatch);

/*
 * Assigns tasks to the workers that have been woken, and lets those with room steal. It runs at the
 * end of a turn.
 */
void dispatch_run(struct scheduler *scheduler);

/* When dispatch_run() must run even if no worker has been woken, or NEVER. */
uint64_t dispatch_deadline(const struct scheduler *scheduler);

/* Stops looking for tasks for a worker that is leaving. */
void dispatch_forget_worker(struct scheduler *scheduler, struct worker *worker);
