/* Decides when executors start, retire and are killed. All of it happens at the end of a turn. */
#pragma once

#include "worker/core/executors/executor.h"

/*
 * Works towards having one more executor that suits the attempt. It starts one if the limit
 * allows, and otherwise retires an idle one, so that a later call can. It may also do nothing,
 * while an earlier start or retirement is under way.
 */
void lifecycle_request_executor(struct executors *executors, const struct attempt *attempt);

/* Asks an idle executor to exit, or an actor's. A call that is running has little time to end. */
void lifecycle_retire(struct executors *executors, struct executor *executor);

/*
 * These two retire idle executors that may hold device memory, apart from those that can run an
 * admitted attempt, or `spared`, which may be NULL. The first retires them all, and returns true
 * while any is exiting. The second retires the one that has been idle longest, and returns false if
 * there is none.
 */
bool lifecycle_retire_idle(struct executors *executors, const struct task_function *spared);
bool lifecycle_retire_one(struct executors *executors, const struct task_function *spared);

/* Whether such an executor has been asked to exit, or killed, and has not been reaped. */
bool lifecycle_is_any_leaving(const struct executors *executors);

/*
 * Reviews the executors for which that has been asked (executor_index.h). It retires those that are
 * no longer of use, and kills those that must stop but have not.
 */
void lifecycle_run(struct executors *executors);
