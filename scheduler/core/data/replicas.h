/* Adds and removes replicas, and keeps each worker's totals of the bytes that it holds. */
#pragma once

#include "common/base/base.h"

struct buffer;
struct replica;
struct scheduler;
struct task;
struct worker;

/* Notes that a worker has a buffer. It must have no replica of it yet. */
void replicas_add_present(struct buffer *buffer, struct worker *worker);

/* Notes that a worker has all the outputs of a task that has just succeeded there. */
void replicas_add_outputs(struct task *task, struct worker *worker);

/* Notes that a worker is to get a buffer, without telling it. It must have no replica of it yet. */
struct replica *replicas_add_incoming(struct buffer *buffer, struct worker *worker);

/* Notes that an incoming replica has arrived. */
void replicas_mark_present(struct scheduler *scheduler, struct replica *replica);

/* Makes sure that a worker has a ready buffer, or is getting it. */
void replicas_provide(struct scheduler *scheduler, struct buffer *buffer, struct worker *worker);

/* Frees a replica without telling its worker, which has lost it or has left. */
void replicas_remove(struct scheduler *scheduler, struct replica *replica);

/* Frees a replica, and tells its worker to drop it. */
void replicas_drop(struct scheduler *scheduler, struct replica *replica);

/* Drops every replica of a buffer, including those that are on their way. */
void replicas_drop_all(struct scheduler *scheduler, struct buffer *buffer);
