/*
 * A worker gets no new tasks while it has *paused* itself, while the scheduler has *suspended* it
 * for failing where others do not, and once it is *draining*. The tasks that it has not started
 * then go to other workers. policy/streaks.h judges the failures.
 */
#pragma once

#include "common/base/base.h"

#include <stdio.h>

struct availability;
struct scheduler;
struct task;
struct worker;

struct availability *availability_create(void);
void availability_destroy(struct availability *availability);

/* Pauses a worker for the reason that it gives or, if that is "", lets it go on. */
void availability_set_pause(struct scheduler *scheduler, struct worker *worker, const char *reason);

/* Starts to drain a worker. That cannot be undone. */
void availability_drain(struct scheduler *scheduler, struct worker *worker);

/* These count how attempts end on a worker. A run of failures may suspend it. */
void availability_on_success(struct scheduler *scheduler, struct worker *worker,
                             const struct task *task);
void availability_on_failure(struct scheduler *scheduler, struct worker *worker,
                             const struct task *task);

void availability_on_worker_left(struct scheduler *scheduler, struct worker *worker);

/* Recalls attempts, evacuates workers and ends suspensions. It runs at the end of a turn. */
void availability_run(struct scheduler *scheduler);

/* When availability_run() next has something to do, or NEVER. */
uint64_t availability_deadline(const struct scheduler *scheduler);

/* Writes why a worker is not available, or nothing if it is. */
void availability_explain(FILE *out, const struct worker *worker);
