/* The functions that the scheduler has defined on this worker, and their code. */
#pragma once

#include "common/base/map.h"
#include "common/base/vec.h"
#include "proto/codec/code.h"
#include "proto/codec/definition.h"

/* What the worker leaves to a task that needs much of the GPU outside the pool. */
struct headroom_terms {
    uint64_t pool_bytes;    /* the most that the pool holds meanwhile */
    bool retires_executors; /* the idle executors of other runtimes exit first */
};

/* A task that ran out of memory after overwriting an input, and is to be assigned again. */
struct overwriting_task {
    uint64_t pool_bytes;  /* what its next run must reserve */
    bool needs_empty_gpu; /* it has lacked memory outside the pool */
};

struct task_function {
    struct definition definition;
    enum host_reading host_reading;
    uint64_t allocated_bytes; /* by its last successful run; a guess at what the next will need */
    bool has_waited; /* for other tasks, so a guessed reservation might lie unused for long */

    VEC(uint64_t) holders; /* the ids of the executors that have been sent it */

    /* What headroom.c has learned from tasks that ran out of memory outside the pool. */
    struct headroom_terms terms;
    uint64_t terms_left;          /* how many more tasks get `terms` */
    uint64_t terms_span;          /* how many were to get them when they were last learned */
    struct map overwriting_tasks; /* each struct overwriting_task, by the task's id */
};

struct definitions {
    struct map functions;      /* each struct task_function, by id */
    struct code_table codes;   /* all that has arrived whole */
    struct bytes partial_code; /* the pieces so far of the code that is arriving */
};

void definitions_init(struct definitions *definitions);
void definitions_free(struct definitions *definitions);

/* Returns NULL if there is no such function. The pointer lasts until definitions_remove(). */
static inline struct task_function *definitions_get(const struct definitions *definitions,
                                                    uint64_t id)
{
    return map_get(&definitions->functions, id);
}

/* Keeps a copy of `record` for the task's next attempt on this worker. */
void task_function_note_overwriting(struct task_function *function, uint64_t task,
                                    struct overwriting_task record);

/* Takes in one piece of code. Fails if the piece does not fit with those before it. */
bool definitions_add_code(struct definitions *definitions, const struct msg_code *piece,
                          struct error *err);

/* Defines a function. Fails if its id is in use, or if its code has not arrived. */
bool definitions_add(struct definitions *definitions, const struct msg_function *message,
                     struct error *err);

/* Frees a function, if it exists, and its code too unless another function uses that. */
void definitions_remove(struct definitions *definitions, uint64_t id);

/* Frees the code that no function uses, whether it has arrived whole or only in part. */
void definitions_remove_unused_code(struct definitions *definitions);
