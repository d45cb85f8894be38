/*
 * Lists each queue in the lanes of the workers that could run its tasks.
 *
 * A worker's queue is in one of that worker's own lanes. A shared queue whose tasks name workers is
 * in an own lane of each of those. Any other is in a shared lane for each processor that suits it.
 */
#pragma once

#include "scheduler/core/model/lane.h"

struct scheduler;

struct lane_table {
    struct list shared; /* all the shared lanes */
    void *by_sort;      /* a search tree, with one of each ring of siblings */
    struct list empty;  /* the lanes that have no queue, the longest empty first */
    struct list naming; /* the shared queues whose tasks name workers */

    /* The shared lanes whose resting members may now find a task. policy/resting.h empties it. */
    struct list changed;
};

struct lane_table *lane_table_create(void);

/* No queue may be listed. */
void lane_table_destroy(struct lane_table *lanes);

/* Lists a queue that has been given its first task, and has its lanes' workers look at it. */
void lane_table_add_queue(struct scheduler *scheduler, struct queue *queue);

/* Takes a queue out of all its lanes. */
void lane_table_remove_queue(struct scheduler *scheduler, struct queue *queue);

/* Has the workers that passed over a listed queue look at it again. */
void lane_table_offer_again(struct scheduler *scheduler, const struct queue *queue);

/* Makes a worker a member of the lanes that it could serve. It must have just joined. */
void lane_table_add_worker(struct scheduler *scheduler, struct worker *worker);

/* Takes a worker that is leaving out of its lanes. It must have no queues, and not be resting. */
void lane_table_remove_worker(struct scheduler *scheduler, struct worker *worker);

/* Frees the lanes that have been empty for a while. */
void lane_table_trim(struct scheduler *scheduler);
