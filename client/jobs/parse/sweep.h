/*
 * A task's `for_each`. Each of its variables has a list or a range of values, and the task has one
 * step for each combination of them. A sweep is also a cursor: it holds the values of one step.
 *
 * A task with `nodes` has one more variable, `node`, which counts those from 0.
 */
#pragma once

#include "client/jobs/parse/task_list.h"

/* Whole numbers, such as 1..20 or 0..100..5. */
struct sweep_range {
    int64_t first, stride;
    uint64_t count;
    int width; /* to which the numbers are padded with zeros, as in 01..20; or 0 */
};

struct sweep_variable {
    const char *name;
    const struct yaml_node *list; /* its values, or NULL if it has a range */
    struct sweep_range range;

    /* At the current step */
    const char *value;
    bool is_quoted;  /* the value is text, even if it looks like a number */
    char digits[24]; /* holds the value of a range */
};

struct sweep {
    VEC(struct sweep_variable) variables; /* of which the last changes fastest */
    uint64_t step_count;                  /* 1 if there is no variable */
    char label[STEP_NAME_LIMIT + 1];      /* of the current step, such as "lr=0.1,seed=2" */
};

/*
 * Reads the task's sweep, which may have up to `step_limit` steps. Every value is "" until
 * sweep_go_to() is called. The caller must free the sweep, even after a failure.
 */
bool sweep_read(struct sweep *sweep, const struct reader *reader, const struct job_task *task,
                uint64_t step_limit);
void sweep_free(struct sweep *sweep);

/* Sets the values and the label to those of a step, counted from 0. */
void sweep_go_to(struct sweep *sweep, uint64_t step);

/* A variable's value, valid until the next sweep_go_to(); or NULL for an unknown name. */
const char *sweep_value(const struct sweep *sweep, const char *name);
