/*
 * The functions that clients have defined, and the code that they are in. Clients that send the
 * same code share one copy of it. A worker is sent a function with the first task that calls it.
 */
#pragma once

#include "common/base/map.h"
#include "proto/codec/code.h"
#include "proto/codec/definition.h"
#include "scheduler/core/model/scheduler.h"

struct client;
struct worker;

struct function {
    struct list entry; /* in client->functions */
    struct definition definition;
    bool is_command; /* its tasks are shell commands */
    enum host_reading host_reading;
    bool has_waited;               /* one of its tasks has given up its turn to wait for others */
    struct task_class *last_class; /* that of its latest task, with a reference; or NULL */
    struct function_stats *stats;  /* the monitor's record; NULL until it has had a task */
    VEC(uint64_t) holders; /* the ids of the workers that have it, or had it when they left */

    /* Kept by estimates.h */
    uint64_t mean_duration;  /* 0 until one of its tasks has succeeded */
    uint64_t mean_output;    /* the bytes of a task's outputs that are not inline */
    bool makes_host_objects; /* most of those bytes were host objects, the last time */
};

struct function_table {
    struct map by_id;
    struct code_table codes;
};

struct function_table *function_table_create(void);

/* Every client's functions must have been removed. */
void function_table_destroy(struct function_table *functions);

/* Returns NULL if no such function is defined. */
static inline struct function *function_by_id(const struct scheduler *scheduler, uint64_t id)
{
    return map_get(&scheduler->functions->by_id, id);
}

/* Handles a `code` message. Once the code is whole, it is kept until the client is removed. */
bool function_receive_code(struct scheduler *scheduler, struct client *client,
                           const struct msg_code *piece, struct error *err);

/* Handles a `function` message. The function lasts until its client is removed. */
bool function_define(struct scheduler *scheduler, struct client *client,
                     const struct msg_function *message, struct error *err);

/* Defines all the functions of `from` again for `to`, under the same local ids. */
void function_copy_all(struct scheduler *scheduler, const struct client *from, struct client *to);

/* Sends a worker the function and its code, unless the worker has them already. */
void function_send(struct scheduler *scheduler, struct function *function, struct worker *worker);

/* Notes that a rejoining worker has a function, or tells it to forget one that is not defined. */
void function_note_known(struct scheduler *scheduler, struct worker *worker, uint64_t id);

/* Tells the workers to forget all the client's functions. No task of the client may be assigned. */
void function_unload_all(struct scheduler *scheduler, struct client *client);

/* Unloads the client's functions and frees them, with any code that no other client uses. */
void function_remove_all(struct scheduler *scheduler, struct client *client);
