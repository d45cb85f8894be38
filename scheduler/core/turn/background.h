/* Work that may touch millions of tasks is done a slice at a time, so that no turn takes long. */
#pragma once

#include "common/base/base.h"

struct scheduler;

bool background_has_work(const struct scheduler *scheduler);

/* Does one slice of each sort of work, which may free any task, buffer or departed client. */
void background_run_slice(struct scheduler *scheduler);

/* Does slices until no work is left. */
void background_finish(struct scheduler *scheduler);
