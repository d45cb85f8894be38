/*
 * A task that waits for others gives up its turn, but keeps its process. So a worker is *crowded*
 * once it has several, and then starts more of their kind only slowly. It never stops altogether,
 * since the tasks that it has may be waiting for just those.
 */
#pragma once

#include "scheduler/core/model/worker.h"

struct crowding;
struct task;

enum {
    CROWD_SIZE = 8
};

struct crowding *crowding_create(void);
void crowding_destroy(struct crowding *crowding);

/* When the worker may start the task, as far as its waiting tasks are concerned; 0 for any time. */
uint64_t crowding_start_time(const struct task *task, const struct worker *worker);

static inline bool crowding_allows(const struct scheduler *scheduler, const struct task *task,
                                   const struct worker *worker)
{
    return worker->waiter_count < CROWD_SIZE || crowding_start_time(task, worker) <= scheduler->now;
}

/* Has a worker that has passed over the task woken in time, if crowding is the reason. */
void crowding_on_refusal(struct scheduler *scheduler, const struct task *task,
                         const struct worker *worker);

/* Wakes the crowded workers, if that is due. It runs at the end of a turn. */
void crowding_run(struct scheduler *scheduler);
uint64_t crowding_deadline(const struct scheduler *scheduler);
