/*
 * Chooses the workers for a group: one for each rank, on as few hosts as possible, and with GPUs
 * that are near one another. A group has either GPU workers or `cpu` workers, and GPUs if it can.
 */
#pragma once

#include "common/base/vec.h"
#include "scheduler/core/tasks/gang_choice.h"

struct scheduler;

typedef VEC(struct worker *) worker_list;

struct group_search {
    const struct needs *needs; /* of each rank */
    enum gang_scope scope;     /* which workers count, as for a gang */

    /* A further test of each worker, or NULL */
    bool (*allows)(void *context, struct worker *worker);
    void *context;
};

/*
 * Returns how many ranks could be placed, up to the group's size. If that is all of them, it also
 * appends their workers to `chosen`, in the order of the ranks, unless `chosen` is NULL.
 */
size_t group_choose(const struct scheduler *scheduler, const struct group_search *search,
                    worker_list *chosen);
