/*
 * Fails tasks. A task that fails ends at once: its attempt is revoked, and it leaves its queue. It
 * then waits in a list here until tasks/completion.h passes the failure on to its outputs and their
 * consumers. So none of these calls frees a task or a buffer, and each may be made in the middle of
 * any other work.
 *
 * Each does nothing if the task has ended already. `worker` is where it failed, or NULL.
 */
#pragma once

#include "common/base/error.h"

struct actor;
struct failing;
struct failure;
struct scheduler;
struct task;
struct worker;

struct failing *failing_create(void);
void failing_destroy(struct failing *failing);

void fail_task(struct scheduler *scheduler, struct task *task, const struct worker *worker,
               treadle_status status, const char *format, ...) PRINTF_LIKE(5);

/* `detail` is passed on to the client, and is copied. */
void fail_task_in_detail(struct scheduler *scheduler, struct task *task,
                         const struct worker *worker, const struct error *cause,
                         struct span detail);

/* Fails a task that must not run twice, and whose worker has been lost. */
void fail_task_as_maybe_run(struct scheduler *scheduler, struct task *task,
                            const struct worker *worker);

/* Fails a new task if the journal cannot be written, since a restart would forget it. */
void fail_task_if_unrecorded(struct scheduler *scheduler, struct task *task);

/* Fails a task for a cause that exists already, such as an input's. It takes its own references. */
void fail_task_with(struct scheduler *scheduler, struct task *task, struct failure *failure);

/* Kills an actor: its lives and all its calls fail, and so does a handle that is still pending. */
void fail_actor_with(struct scheduler *scheduler, struct actor *actor, struct failure *failure);

/* Takes the task that has waited longest for its failure to be passed on, or returns NULL. */
struct task *failing_pop(struct scheduler *scheduler);

bool failing_has_tasks(const struct scheduler *scheduler);
