/* Submits a job's steps as tasks, a stage at a time. */
#pragma once

#include "common/base/base.h"

struct job;
struct scheduler;

/*
 * Sets up the job's next run, of the steps that have not succeeded and of those whose outputs they
 * read. Nothing is submitted until stages_run().
 */
void stages_begin(struct scheduler *scheduler, struct job *job);

/* Takes up a run whose steps' states and tasks have been restored from a snapshot. */
void stages_resume(struct scheduler *scheduler, struct job *job);

/* Goes through up to `budget` steps of the stages that are due, and submits or skips each. */
void stages_run(struct scheduler *scheduler, size_t budget);

/* Cancels the job's tasks. Its unsubmitted steps end as cancelled when their stages come due. */
void stages_cancel(struct scheduler *scheduler, struct job *job);
