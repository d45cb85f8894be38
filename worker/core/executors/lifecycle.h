/* Decides when executors start, retire and are killed. All of it happens at the end of a turn. */
#pragma once

#include "worker/core/executors/executor.h"

/*
 * Works towards having one more executor that can run the function. It starts one if the limit
 * allows, and otherwise retires an idle one, so that a later call can. It may also do nothing,
 * while an earlier start or retirement is under way.
 */
void lifecycle_request_executor(struct executors *executors, const struct task_function *function);

/* Retires each idle executor of functions. Returns true if no such executor is still exiting. */
bool lifecycle_retire_idle(struct executors *executors);

/* Retires the executors that are no longer of use, and kills those that must stop but have not. */
void lifecycle_run(struct executors *executors);
