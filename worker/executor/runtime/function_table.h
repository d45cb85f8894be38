/*
 * The functions that the worker has defined in this executor, and their code. This module only
 * stores them. A function's code is loaded when the function is first run (functions/loader.h).
 */
#pragma once

#include "common/base/map.h"
#include "proto/codec/code.h"
#include "proto/codec/definition.h"

#include <treadle/task.h>

typedef treadle_status task_function(treadle_call *call);

/* What to call in order to run a function. */
struct function_entry {
    task_function *run;
    const void *data; /* which kernel or code to use, for a `run` that serves many functions */
    bool is_cuda;     /* `run` works on GPU memory, and enqueues its work on the lane's stream */
    bool is_python;

    /* For a plugin, returns and clears the last error of its CUDA runtime. It may be NULL. */
    int (*take_cuda_error)(void);
};

struct defined_function {
    struct definition definition;
    struct function_entry entry; /* zeroed until the loader fills it in */
    bool is_brief;               /* too brief on the GPU to be worth timing (stream_tracker.h) */
};

struct function_table {
    struct code_table codes;   /* each lasts as long as the executor */
    struct bytes partial_code; /* the pieces so far of the code that is arriving */
    struct map functions;      /* struct defined_function, by id */

    struct defined_function *held; /* the function that is being called, or NULL */
    bool is_held_removed;          /* it has left the map, and is freed when the call ends */
};

void function_table_init(struct function_table *table);

/* Takes the next piece of some code. */
bool function_table_add_code(struct function_table *table, const struct msg_code *piece,
                             struct error *err);

/* Defines a function. Fails if the function's code has not arrived. */
bool function_table_add(struct function_table *table, const struct msg_function *message,
                        struct error *err);

/* Removes a function that is in the table, and frees it unless it is held. Its code stays. */
void function_table_remove(struct function_table *table, uint64_t id);

/*
 * Returns the function, or NULL if it has been removed. The pointer is valid until control messages
 * are next handled, unless the function is held.
 */
static inline struct defined_function *function_table_get(const struct function_table *table,
                                                          uint64_t id)
{
    return map_get(&table->functions, id);
}

/*
 * Keeps a function in memory until function_table_release(). A task that waits for a lease handles
 * control messages, and one of those may remove the very function that is running.
 */
static inline void function_table_hold(struct function_table *table,
                                       struct defined_function *function)
{
    table->held = function;
}

/* Ends the hold, and frees the function if it has been removed meanwhile. */
void function_table_release(struct function_table *table);

/* Sets a function's `is_brief`, unless the function has been removed. */
void function_table_set_brief(struct function_table *table, uint64_t id, bool is_brief);
