/*
 * Frees buffers and tasks that nothing wants.
 *
 * A buffer is *collected* once it has an outcome, its client has released it, it has no alias, and
 * no open task reads it. Its replicas are then dropped, and if it is a handle its actor ends. A
 * task's record lasts until all its outputs are collected, and no task in the lineage has read any
 * of them.
 *
 * Every call here may free the task that it is given, or the task of the buffer. Unless the caller
 * holds a reference of its own, it must not use either afterwards.
 */
#pragma once

#include "common/base/base.h"

struct alias;
struct buffer;
struct client;
struct scheduler;
struct task;

/*
 * Collects the buffer if nothing wants it. A pending buffer stays, but its task is cancelled if it
 * has asked for that and none of its outputs is wanted.
 */
void gc_check_buffer(struct scheduler *scheduler, struct buffer *buffer);

/* Drops one of `task->references`. */
void gc_unreference_task(struct scheduler *scheduler, struct task *task);

/* Drops the references that a task took to its inputs when it entered the lineage. */
void gc_unreference_inputs(struct scheduler *scheduler, const struct task *task);

/* Ends a client's hold on the buffer or alias that it knows as `id`. Any other id is ignored. */
void gc_release_buffer(struct scheduler *scheduler, struct client *client, uint64_t id);

/* Frees an alias, which the caller has taken out of the names or out of its client's map. */
void gc_remove_alias(struct scheduler *scheduler, struct alias *alias);

/* Takes a task from a client that has left. The task is cancelled, and its outputs are released. */
void gc_abandon_task(struct scheduler *scheduler, struct task *task);

/* Frees up to `budget` of the tasks that the lineage has forgotten. */
void gc_clear_forgotten(struct scheduler *scheduler, size_t budget);
