/*
 * The functions that `call` and `kernel` tasks run. This module reads their plugins and CUDA source
 * from the disk, checks them, and adds them to the job. Each file is read once, and tasks that name
 * the same function share it.
 */
#pragma once

#include "client/jobs/parse/text_index.h"
#include "client/jobs/plan/builder.h"

/* Set `builder`, and leave the rest zero. */
struct callees {
    struct builder *builder;
    struct text_index files;     /* gives a position in the job's `codes`, by path */
    struct text_index functions; /* gives a position in the job's `functions` */
};

/* Stores the position of a task's function in the job, and adds the function if it is new. */
bool callees_resolve(struct callees *callees, const struct job_task *task, uint64_t *function);

/* Frees the indexes. The job keeps the functions. */
void callees_free(struct callees *callees);
