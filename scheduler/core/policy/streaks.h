/*
 * A worker's *streak* is the tasks that have failed there since one last succeeded. This module
 * finds out whether the fault is the worker's or the tasks', by how the same *work* fares on other
 * workers. Tasks are the same work if they call one function, or if they are commands that differ
 * only in their variables and numbers.
 *
 * A broken worker fails tasks much faster than a sound one finishes them. So work that has often
 * failed on a worker is *withheld* from it while a *witness*, another worker, is trying that work.
 */
#pragma once

#include "common/base/map.h"

struct scheduler;
struct task;
struct worker;

/* This many failures in a row cast doubt on a worker. */
enum {
    STREAK_LIMIT = 5
};

/* The work that is in some worker's streak. A zeroed one is empty. */
struct streaks {
    struct map works;
};

/* Every worker's streak must have been ended. */
void streaks_free(struct streaks *streaks);

/* These note how an attempt at the task has ended on the worker. */
void streaks_on_success(struct streaks *streaks, struct worker *worker, const struct task *task);
void streaks_on_failure(struct streaks *streaks, struct worker *worker, const struct task *task);

/* Forgets the worker's failures. */
void streaks_end(struct streaks *streaks, struct worker *worker);

/*
 * Blames the worker for those of its failures whose work has since succeeded elsewhere. If that is
 * news, and takes the blame to STREAK_LIMIT or beyond, it returns the id of the worker where the
 * work has succeeded. Otherwise it returns 0.
 */
uint64_t streaks_find_proof(struct streaks *streaks, struct worker *worker);

/* Withholds the work that last failed there, if it should be. Returns true if that is new. */
bool streaks_withhold_latest(const struct scheduler *scheduler, struct worker *worker);

/* Stops withholding the work that has no witness any more. Returns true if there was any. */
bool streaks_review_witnesses(const struct scheduler *scheduler, struct worker *worker);

/* Stops withholding any work from the worker. */
void streaks_release_all(struct worker *worker);

bool streaks_withholds_any(const struct worker *worker);

/* Whether the task is withheld from the worker. One that can run nowhere else never is. */
bool streaks_withholds(const struct worker *worker, const struct task *task);
