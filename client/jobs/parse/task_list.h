/*
 * The tasks of a job file, each with its name and its keys. This module checks which keys a task
 * has, and applies the file's defaults. The values stay YAML nodes, for other modules to read, so
 * the tree must outlive the list.
 */
#pragma once

#include "client/jobs/parse/reader.h"
#include "client/jobs/parse/text_index.h"
#include "proto/messages/limits.h"

/* The keys that a task may have. A new key also needs its name in task_list.c. */
enum task_key {
    /* A task has exactly one of these, which is its kind. */
    KEY_RUN,
    KEY_CALL,
    KEY_KERNEL,

    /* For tasks of any kind */
    KEY_NAME,
    KEY_FOR_EACH,
    KEY_AFTER,
    KEY_RETRIES,
    KEY_TIMEOUT,
    KEY_RUNS_ONCE,
    KEY_PRIORITY,
    KEY_GPUS,
    KEY_SHARE,
    KEY_CPUS,
    KEY_HOST_MEMORY,
    KEY_WORKERS,
    KEY_RESOURCES,

    /* For `run` */
    KEY_ENV,
    KEY_STDOUT,
    KEY_STDERR,
    KEY_NODES,

    /* For `call` and `kernel` */
    KEY_INPUTS,
    KEY_ARGS,
    KEY_OUTPUTS,
    KEY_SAVE,
    KEY_MEMORY,

    /* For `call` */
    KEY_LIBRARY_PATH,

    /* For `kernel` */
    KEY_ENTRY,
    KEY_GRID,
    KEY_BLOCK,
    KEY_SHARED_MEMORY,

    KEY_COUNT
};

enum {
    /* This leaves room for the ":load" or ":save" in the names of a task's other stages. */
    TASK_NAME_LIMIT = STEP_NAME_LIMIT - (sizeof ":load" - 1)
};

/* One item under `tasks:`. With `for_each`, it stands for many of the scheduler's tasks. */
struct job_task {
    const struct yaml_node *node;
    size_t position; /* in the list */
    char *name;
    enum task_key kind;                        /* KEY_RUN, KEY_CALL or KEY_KERNEL */
    const struct yaml_node *values[KEY_COUNT]; /* with defaults; NULL if absent or empty */
    const struct yaml_node *default_env;       /* to which the task's own `env` adds; or NULL */
};

/* A zeroed list is empty. */
struct task_list {
    VEC(struct job_task) all;  /* in the file's order */
    struct text_index by_name; /* gives positions */
};

/*
 * Fills an empty list from the values of `tasks` and `defaults`, of which the second may be NULL.
 * The caller must free the list, even after a failure.
 */
bool task_list_read(struct task_list *list, const struct reader *reader,
                    const struct yaml_node *tasks, const struct yaml_node *defaults);
void task_list_free(struct task_list *list);

/* Returns NULL if no task has that name. */
const struct job_task *task_list_find(const struct task_list *list, const char *name);

/* Returns the task that a node names. If there is none, it fails and suggests the nearest name. */
const struct job_task *task_list_resolve(const struct task_list *list, const struct reader *reader,
                                         const struct yaml_node *name);
