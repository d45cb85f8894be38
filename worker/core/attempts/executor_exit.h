/* Cleans up after an executor that has exited, whether it retired, was killed or crashed. */
#pragma once

#include "common/base/error.h"

struct executor;
struct pipeline;

/*
 * Ends each of the executor's attempts or has it run again, frees the executor's memory, and then
 * frees `executor`. The process must have been reaped, because until then it may write to that
 * memory. `failure` is the reason for the exit, unless the executor has reported one itself.
 */
void executor_exit_handle(struct pipeline *pipeline, struct executor *executor,
                          const struct error *failure, uint64_t oom_peak);
