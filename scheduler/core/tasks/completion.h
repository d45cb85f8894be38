/* Gives tasks' outputs their outcomes, tells clients and consumers, and concludes the tasks. */
#pragma once

#include "common/base/base.h"

struct buffer;
struct failure;
struct scheduler;
struct task;

/*
 * Ends an open task that has no attempt any more. Its outputs become ready, as they have been
 * described. If nothing wants them the task is freed, so the caller must not use it afterwards.
 */
void completion_succeed(struct scheduler *scheduler, struct task *task);

/* Lets go of the inputs of a life that will never be run again. */
void completion_drop_inputs(struct scheduler *scheduler, struct task *life);

/* Fails a ready buffer that is gone for good. It retains `failure`, and frees no task. */
void completion_lose_buffer(struct scheduler *scheduler, struct buffer *buffer,
                            struct failure *failure);

/* Concludes up to `budget` of the tasks in graph/failing.h, after failing their outputs. */
void completion_spread_failures(struct scheduler *scheduler, size_t budget);
