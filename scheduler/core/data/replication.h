/*
 * Chooses workers for replicas that no task has asked for: a put's upload, the extra replicas that
 * a put may ask for, and those that take the place of a draining worker's.
 */
#pragma once

#include "common/base/base.h"

struct buffer;
struct replication;
struct scheduler;
struct worker;

struct replication *replication_create(void);
void replication_destroy(struct replication *replication);

/* Lets a worker that has just joined be chosen. The worker_unlist() of its leaving undoes that. */
void replication_add_worker(struct scheduler *scheduler, struct worker *worker);

/*
 * Returns a worker that lacks the buffer and is large enough for it. If none is large enough, it
 * returns one that is too small. It returns NULL if every worker has the buffer, is draining, or is
 * disconnected.
 */
struct worker *replication_choose_worker(struct scheduler *scheduler, const struct buffer *buffer);

/* Has one more worker fetch a ready buffer. Returns false if no worker could. */
bool replication_add_replica(struct scheduler *scheduler, struct buffer *buffer);

/* Counts the buffer's replicas, present or on their way, on workers that are not draining. */
size_t replication_count_lasting(const struct buffer *buffer);

/*
 * Starts fetches until a ready put has as many replicas as it asked for. If there are too few
 * workers, the put is tried again by replication_top_up_all(). It does nothing for other buffers.
 */
void replication_top_up(struct scheduler *scheduler, struct buffer *buffer);

/* Tops up every put that has had too few workers to choose from. */
void replication_top_up_all(struct scheduler *scheduler);

/* Announces a put that asked for replicas, once none of them is still on its way. */
void replication_announce_if_done(struct scheduler *scheduler, const struct buffer *buffer);

/*
 * Announces a buffer that has an outcome. A replicated put is topped up first, and is announced
 * only when that is done.
 */
void replication_publish(struct scheduler *scheduler, struct buffer *buffer);
