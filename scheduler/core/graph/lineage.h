/*
 * The lineage is the tasks that have succeeded and are kept, so that their results can be made
 * again if they are lost. A *retained* task keeps its arguments and the records of its inputs, but
 * not the inputs' data. tasks/recompute.h runs such tasks again.
 */
#pragma once

#include "common/base/list.h"

struct scheduler;
struct task;

struct lineage {
    struct list retained;  /* oldest first */
    struct list forgotten; /* no longer retained, but still holding references to their inputs */
    uint64_t size;         /* of the retained tasks, in bytes */
    uint32_t walk;         /* the number of the latest walk up the lineage, by tasks/recompute.h */
};

struct lineage *lineage_create(void);
void lineage_destroy(struct lineage *lineage);

/*
 * Retains a task that is being concluded, and takes a reference to the task of each of its inputs.
 * If that takes the lineage past its limit the oldest tasks are forgotten, which may include this
 * one. Returns false, and does nothing, if there is no use in keeping the task.
 */
bool lineage_retain(struct scheduler *scheduler, struct task *task);

/*
 * Forgets the oldest tasks, until the lineage is within its limit. A recovery puts that off until
 * its end, since a result that a worker reports may turn out to have been dropped.
 */
void lineage_trim(struct scheduler *scheduler);

/* Takes a retained task out, to be run again. The caller drops its references to its inputs. */
void lineage_take(struct scheduler *scheduler, struct task *task);

/* Stops retaining a task, if it is retained. Nothing is freed until gc_clear_forgotten() runs. */
void lineage_forget(struct scheduler *scheduler, struct task *task);
