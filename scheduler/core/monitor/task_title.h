/* What people call a task. */
#pragma once

#include "scheduler/core/model/job.h"

struct interval;
struct label;

struct task_title {
    const char *category; /* the name of its stage or its function; valid until the next event */
    char text[sizeof(struct step_name)]; /* such as "train[lr=0.1]", or "add #12" */
};

/* Names the task or buffer with that id, which need no longer exist. `label` may be NULL. */
struct task_title task_title(const struct scheduler *scheduler, uint64_t id,
                             const struct label *label);

/* Names what an interval of the timeline is about. A rank is named as in "train #12, rank 1". */
struct task_title task_title_of_interval(const struct scheduler *scheduler,
                                         const struct interval *interval);
