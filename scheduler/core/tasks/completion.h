/*
 * Gives tasks' outputs their outcomes, passes those on to clients and consumers, and concludes the
 * tasks.
 */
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

/*
 * Fails a ready buffer that is gone for good. It takes its own reference to `failure`, and frees no
 * task.
 */
void completion_lose_buffer(struct scheduler *scheduler, struct buffer *buffer,
                            struct failure *failure);

/*
 * Fails the outputs of up to `budget` of the tasks in graph/failing.h, and concludes those tasks.
 */
void completion_spread_failures(struct scheduler *scheduler, size_t budget);
