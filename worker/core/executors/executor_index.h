/*
 * Files executors by what they are doing, so that a turn looks only at those that concern it,
 * however many there are.
 */
#pragma once

#include "common/base/heap.h"
#include "common/base/list.h"
#include "common/base/map.h"
#include "worker/core/model/attempt.h"

struct executor;

/* The executors that count towards one limit. */
struct executor_kind {
    size_t count; /* leaving out those of actors and of waiting tasks, which may never come free */
    struct list starting, leaving;
    struct list idle; /* the one that has been idle longest comes first */
};

struct executor_index {
    struct map by_id;
    struct executor_kind kinds[2][2]; /* by `is_shell`, and then by `is_cpu_only` */
    struct map groups;                /* of executors that may suit the same attempts */
    struct list streaming;            /* busy with CUDA functions only, so at most one a share */
    struct list recipients;           /* whose outboxes the driver has yet to hear of */
    struct list due;                  /* to be reviewed at the end of this turn */
    struct heap timers;               /* to be reviewed later, by that time */
};

/* An executor's places in the index. */
struct executor_entries {
    struct executor_index *index;
    struct executor_group *group;
    struct list state; /* in a list of its kind, in `streaming`, or in none */
    struct list idle_in_group;
    struct list recipient, due;
    struct heap_node timer;
    uint64_t review_at; /* the key of `timer`, or NEVER */
    bool is_counted;    /* in its kind */
};

void executor_index_init(struct executor_index *index);

/* The index must be empty. */
void executor_index_free(struct executor_index *index);

/* Enters a new executor, which has been created for `attempt`. */
void executor_index_add(struct executor_index *index, struct executor *executor,
                        const struct attempt *attempt);
void executor_index_remove(struct executor *executor);

/* Call it when an executor's state or its launches have changed. It asks for a review too. */
void executor_index_update(struct executor *executor);

/* ---- Finding an executor ---- */

static inline struct executor_kind *executor_index_kind(struct executor_index *index,
                                                        const struct attempt *attempt)
{
    return &index->kinds[attempt->is_command][attempt->is_cpu_task];
}

/*
 * Returns the idle executor that suits the attempt and was used last, or NULL. So executors that
 * are not needed stay idle, and are the first to retire.
 */
struct executor *executor_index_find_idle(const struct executor_index *index,
                                          const struct attempt *attempt);

/* ---- Reviews, which lifecycle.h carries out ---- */

/* Asks for the executor to be reviewed at the end of this turn. */
void executor_review_soon(struct executor *executor);

/* Asks for a review no later than `time`, which may be NEVER. Any review cancels the request. */
void executor_review_at(struct executor *executor, uint64_t time);

/* Takes the next executor whose review is due, or returns NULL. */
struct executor *executor_index_take_due(struct executor_index *index, uint64_t now);

/* When the next review is due that has been asked for by its time, or NEVER. */
uint64_t executor_index_deadline(const struct executor_index *index);
