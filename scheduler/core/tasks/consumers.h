/*
 * Notifies the tasks that read a buffer that it is ready, or has failed. A consumer may be queued,
 * enabled or failed as a result, but nothing is freed.
 */
#pragma once

#include "scheduler/core/model/queue.h"

struct buffer;
struct consumers;
struct edge;
struct scheduler;

struct consumers *consumers_create(void);
void consumers_destroy(struct consumers *consumers);

/* Notifies one slice of the buffer's consumers, and leaves the rest to consumers_notify_more(). */
void consumers_notify(struct scheduler *scheduler, struct buffer *buffer);

/* Notifies another slice of consumers, of one buffer. */
void consumers_notify_more(struct scheduler *scheduler);

bool consumers_have_more(const struct scheduler *scheduler);

/*
 * Notifies the consumer of one edge, ahead of its turn. It does nothing if the edge's buffer has no
 * outcome, or if the consumer knows of it.
 */
void consumers_notify_edge(struct scheduler *scheduler, struct edge *edge, enum queue_end end);

/* Takes an edge out of its buffer's consumers. */
void consumers_remove_edge(struct scheduler *scheduler, struct edge *edge);
