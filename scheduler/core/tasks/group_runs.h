/*
 * Keeps the ranks of a group in step. Whatever happens to one rank only marks its group for review.
 * The review then fails the others too, or stops them, or puts the group in line for workers.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct attempt;
struct group;
struct scheduler;

/* Reviews up to `budget` of the groups that are due. */
void group_runs_review(struct scheduler *scheduler, size_t budget);

/* Has the groups that wait for a better cause of failure reviewed, if that wait may be over. */
void group_runs_review_doubts(struct scheduler *scheduler);

/* When such a wait next runs out, or NEVER. */
uint64_t group_runs_deadline(const struct scheduler *scheduler);

/* Notes that a rank's function has succeeded. The last to do so commits the group. */
void group_runs_on_settled(struct scheduler *scheduler, struct attempt *attempt);

/* Tells the ranks of each group whose commit the journal now has to report their outputs. */
void group_runs_send_commits(struct scheduler *scheduler);

/* Notes that a rank's worker has been lost, which explains any failure of the others. */
void group_runs_on_worker_lost(struct group *group);

/* After a restart of the scheduler, lets each run go on if all its ranks have been adopted. */
void group_runs_resume(struct scheduler *scheduler);

/* Whether every group could be written to a snapshot: none has been partly submitted or ended. */
bool group_runs_are_whole(const struct scheduler *scheduler);
