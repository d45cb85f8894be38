/*
 * A lane keeps queues in the order in which their first tasks are to run: by client, and then by
 * task. Its queues have needs of one sort, and the same workers could run them all. So a worker
 * need look only at the front of each of its lanes, however many queues they have.
 *
 * lane_table.h decides which lanes a queue is in, and which workers are their members.
 */
#pragma once

#include "common/base/heap.h"
#include "common/base/map.h"
#include "common/base/tree.h"
#include "scheduler/core/model/amounts.h"
#include "scheduler/core/model/processor.h"

struct client;
struct queue;
struct task_class;
struct worker;

/* The queues that one client has in a lane. */
struct lane_group {
    struct tree_node node; /* in lane->groups */
    struct list entry;     /* in the client's list, which is in the order of the groups' keys */
    struct lane *lane;
    struct client *client;
    struct tree listings;
};

/* A queue's place in one lane. */
struct listing {
    struct tree_node node; /* in group->listings */
    struct list entry;     /* in queue->listings */
    struct lane_group *group;
    struct queue *queue;
};

/* A worker that could run a lane's tasks. */
struct lane_member {
    struct lane *lane;
    struct worker *worker;
    struct list lane_entry, worker_entry; /* in lane->members, and worker->lanes */

    /* While the worker rests, it is in one of these. Kept by policy/resting.h. */
    struct heap_node heap_node; /* in lane->waiting */
    struct list refuser_entry;  /* in lane->refusers */
};

struct lane_sort {
    enum processor processor;
    struct task_class *sample; /* one class that belongs in the lane, which holds a reference */
};

struct lane {
    struct lane_sort sort;
    struct worker *worker; /* its only member, if it is that worker's own; NULL if it is shared */
    struct tree groups;
    struct map groups_by_client;

    /* Kept by lane_table.h */
    struct list members;
    struct list entry;       /* in lanes->shared */
    struct list siblings;    /* a ring of the shared lanes that differ only in `ranges` */
    struct list empty_entry; /* in lanes->empty */
    uint64_t empty_since;
    struct list changed_entry; /* in lanes->changed */
    bool has_new_task;         /* the change was more than that a queue has gone */

    /* Kept by policy/resting.h */
    struct heap waiting;  /* the resting members that found it empty, the least loaded first */
    struct list refusers; /* the resting members that took none of its tasks */
    size_t refuser_count;
    uint64_t may_wake_at; /* when the refusers may next be woken for a small change */
    struct list offer_entry, delay_entry;

    /* Kept by policy/choice.h, while a worker looks for a task */
    struct listing *cursor;
    size_t looks_left;

    struct amount_range ranges[]; /* if it is shared: of each amount that its tasks ask for */
};

static inline bool lane_is_empty(const struct lane *lane)
{
    return tree_is_empty(&lane->groups);
}

/* Lists a queue that has tasks, by its `rank`. */
void lane_add(struct lane *lane, struct queue *queue);

/* Takes a listing out of its lane and its queue, and frees it. */
void lane_remove(struct listing *listing);

/* Moves a listing whose queue has a new `rank`. */
void lane_reorder(struct listing *listing);

/* Must be called when a client's usage has fallen. A rise needs no call. */
void lane_on_usage_lowered(struct client *client, enum processor processor);

/*
 * These walk a lane in order, and return NULL at its end. No lane's queues and no client's usage
 * may change during a walk.
 */
struct listing *lane_first(struct lane *lane);
struct listing *lane_next(const struct listing *listing);
