/*
 * A group that cannot start *claims* workers, which then take no task that would keep it waiting.
 * policy/group_starts.h makes the claims. Nothing here changes any record.
 */
#pragma once

#include "scheduler/core/model/worker.h"

struct group;
struct task;

/*
 * Whether the first task is to get that kind of processor before the second. Neither need be
 * queued.
 */
bool claims_goes_before(const struct task *a, const struct task *b, enum processor processor);

/* Returns a group that the task would delay if the worker took it now, or NULL. */
const struct group *claims_find_delayed(const struct scheduler *scheduler, const struct task *task,
                                        const struct worker *worker);

static inline bool claims_allow(const struct scheduler *scheduler, const struct task *task,
                                const struct worker *worker)
{
    return worker->host->claimed_count == 0 || !claims_find_delayed(scheduler, task, worker);
}
