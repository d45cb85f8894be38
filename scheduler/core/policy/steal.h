/*
 * Work stealing: a *thief*, which is a worker with room, takes a task from a *victim* if the thief
 * would finish it sooner, even after fetching its inputs.
 */
#pragma once

#include "proto/codec/message.h"

struct scheduler;
struct task;
struct worker;

/* Returns a task from another worker's queues for the thief to be assigned, or NULL. */
struct task *steal_find_queued(struct scheduler *scheduler, struct worker *thief);

/*
 * Returns a task from another worker's queues that the thief should run in place of `rival`,
 * because it has a higher priority; or NULL.
 */
struct task *steal_find_more_urgent(struct scheduler *scheduler, struct worker *thief,
                                    const struct task *rival);

/* Asks a victim to give back attempts that have not started. Returns false if none is worth it. */
bool steal_recall_for(struct scheduler *scheduler, struct worker *thief);

/* Asks a worker to give back all the attempts that it has not started. */
void steal_recall_all(struct scheduler *scheduler, struct worker *worker);

/* Does so if its attempts have turned out to be far longer than they seemed when they were sent. */
void steal_recall_if_misjudged(struct scheduler *scheduler, struct worker *worker);

/* Handles the `recalled` message. Its tasks are placed again, with the thief if possible. */
bool steal_on_recalled(struct scheduler *scheduler, struct worker *victim,
                       const struct msg_recalled *recalled, struct error *err);
