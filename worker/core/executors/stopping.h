/* Stops running attempts that have been revoked, or have run past their time limit. */
#pragma once

#include "worker/core/executors/executor.h"

/* How long a revoked function may go on running. Most end by then, which saves the executor. */
#define REVOKED_GRACE_PERIOD (500 * MILLISECOND)

/*
 * Looks at an executor's running attempts, when it is reviewed. It marks an attempt that is
 * overdue, and asks a shell executor to stop its command if need be. Returns the time at which the
 * executor must be killed because of one of its attempts, or NEVER.
 */
uint64_t stopping_run(struct worker_context *context, struct executor *executor);
