/*
 * The part of the task API behind treadle_state(): objects that one task creates and later tasks
 * find again, such as a model or a cuBLAS handle. They last until the executor retires.
 */
#pragma once

#include "common/base/vec.h"

#include <treadle/task.h>

struct lane;

/* A state is identified by the function that creates it, together with its lane. */
struct task_state {
    treadle_create_fn *create;
    const struct lane *lane;     /* NULL if the state is for the whole executor */
    treadle_destroy_fn *destroy; /* may be NULL */
    void *value;
};

/* A zeroed set of states is empty. */
struct task_states {
    VEC(struct task_state) created; /* oldest first */
};

/* Fills in the member of `api` that finds or creates a state. */
void task_states_install(treadle_call *api);

/* Calls each state's `destroy`, newest first, since a state may depend on an older one. */
void task_states_destroy(struct task_states *states);
