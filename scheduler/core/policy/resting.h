/*
 * Decides which of the resting workers should look at the shared lanes again, so that a new task
 * does not cost a look from each of them.
 */
#pragma once

#include "common/base/heap.h"
#include "common/base/list.h"
#include "scheduler/core/model/processor.h"

struct scheduler;
struct worker;

struct resting {
    struct list offers;  /* the lanes that may have both tasks and waiting members */
    struct list delayed; /* the lanes that have changed since their refusers looked */
    uint64_t wake_at;    /* for those refusers, or NEVER */
};

void resting_init(struct resting *resting);

/* Lets go of the lanes, which may last longer. */
void resting_free(struct resting *resting);

/*
 * Enters a worker that has found no task in its shared lanes for one processor. The worker with the
 * least `load` is asked first.
 */
void resting_add(struct worker *worker, enum processor processor, struct heap_entry load);

/* Undoes that for all processors. It does nothing if the worker is not resting. */
void resting_remove(struct worker *worker);

/* Takes note of the lanes that have changed. It may wake workers. */
void resting_review(struct scheduler *scheduler, struct resting *resting);

/*
 * Returns a resting worker that has yet to see the tasks of one of its lanes, if it is less loaded
 * than `rival`, which may be NULL. Otherwise it returns NULL.
 */
struct worker *resting_next(struct resting *resting, const struct heap_entry *rival);
