/* Keeps the latest failures, for the dashboard. */
#pragma once

#include "common/base/base.h"

struct monitor;
struct scheduler;
struct task;
struct worker;

/* A task has failed for good, or has failed and will be tried again. `worker` may be NULL. */
void incidents_add_failure(struct scheduler *scheduler, const struct task *task,
                           const struct worker *worker, const char *message);
void incidents_add_retry(struct scheduler *scheduler, const struct task *task,
                         const struct worker *worker, const char *message);

/* A worker has been lost. Call it while the worker still has its attempts and replicas. */
void incidents_add_loss(struct scheduler *scheduler, const struct worker *worker);

void incidents_free_all(struct monitor *monitor);
