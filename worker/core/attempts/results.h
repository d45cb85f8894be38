/* Takes in what a launch has produced: a `result` for each output, and then `finished`. */
#pragma once

#include "worker/core/executors/executor.h"

struct pipeline;

/* Keeps a copy of the result until the next `finished`. Fails if it breaks a protocol limit. */
bool results_add(struct executor *executor, const struct msg_result *result, struct error *err);

/*
 * Ends the oldest launch of a lane. Its attempt is concluded and freed, or goes back to run again.
 * Fails if the lane has no launch, or if the results cannot be true. The launch then stays in its
 * lane, with no output filled, until the executor has been killed.
 */
bool results_on_finished(struct pipeline *pipeline, struct executor *executor,
                         const struct msg_finished *finished, struct error *err);

/* Frees the results that are kept for an executor that has exited. */
void results_free(struct executor *executor);
