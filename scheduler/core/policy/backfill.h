/*
 * Backfill: a task may start ahead of one that has a reservation, if that does not put off the
 * other's start. Nothing here changes any record.
 */
#pragma once

#include "scheduler/core/model/reservation.h"
#include "scheduler/core/model/task_class.h"

struct attempt;

/* What a task is taken to last if it has no time limit, and its function has never succeeded. */
#define BACKFILL_UNKNOWN_DURATION (600 * SECOND)

/* When a worker is expected to have all that a task needs, if it starts nothing else meanwhile. */
struct backfill_start {
    uint64_t wait;                     /* from now */
    const struct attempt *last_in_way; /* the last attempt that has to end first, or NULL */
};

struct backfill_start backfill_expected_start(const struct scheduler *scheduler,
                                              const struct task *task, const struct worker *worker);

/* Returns a reservation that the task would delay if the worker took it now, or NULL. */
const struct reservation *backfill_find_delayed(const struct scheduler *scheduler,
                                                const struct task *task,
                                                const struct worker *worker);

static inline bool backfill_allows(const struct scheduler *scheduler, const struct task *task,
                                   const struct worker *worker)
{
    return scheduler->reservations->by_task.count == 0 ||
           !backfill_find_delayed(scheduler, task, worker);
}

/* Whether the reservation's worker would take its task, once that had all it needs. */
bool backfill_is_in_force(const struct reservation *reservation);
