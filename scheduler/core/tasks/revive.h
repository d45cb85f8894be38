/* Opens concluded tasks again, so that their lost results are made anew. */
#pragma once

#include "common/base/base.h"

struct buffer;
struct scheduler;
struct task;

/* Whether the buffer's last reader has been sent to a worker, and so may be overwriting it. */
bool revive_may_be_overwritten(const struct buffer *buffer);

/* Whether a task that reads this buffer can run only if the buffer is made again. */
bool revive_is_needed_for(const struct buffer *buffer);

/*
 * Opens a task again, with all the tasks before it whose results it needs and which are gone. The
 * caller must have checked that each of those can run again. They then take the usual way.
 */
void revive_task(struct scheduler *scheduler, struct task *task);
