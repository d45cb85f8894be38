/*
 * Decides when a client whose session has ended is removed. Most are at once, with all their tasks.
 * Two kinds *linger*, with only those tasks that are to outlive them:
 *
 * - A task's client, until its actors and the subtasks of parents that have succeeded have ended.
 * - A program's client, while an actor of its family has a name, or a handle in another program.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct client;
struct peer;
struct scheduler;

/* Starts a peer's grace period. The client of a task that has been stopped gets none. */
void departures_on_disconnected(struct scheduler *scheduler, struct peer *peer);

/*
 * Removes a client or a worker, or has a client linger. The caller must not use `peer` afterwards.
 */
void departures_on_session_ended(struct scheduler *scheduler, struct peer *peer);

/* Does so for the peers whose grace period is over. It runs at the end of a turn. */
void departures_run(struct scheduler *scheduler);

/* When the next grace period ends, or NEVER. */
uint64_t departures_deadline(const struct scheduler *scheduler);

/* Reviews up to `budget` of the clients for which model/family.h has asked for that. */
void departures_review(struct scheduler *scheduler, size_t budget);

/* After a restart of the scheduler, has every client that lingers reviewed. */
void departures_resume(struct scheduler *scheduler);
