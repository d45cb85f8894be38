/*
 * The queues in which tasks wait for room on a worker. A queue holds tasks of one class. It either
 * belongs to the worker where those tasks had best run, or is shared by all workers. Workers find
 * the queues that have tasks through their lanes: see lane.h.
 */
#pragma once

#include "common/base/heap.h"
#include "common/base/list.h"
#include "common/base/tree.h"
#include "scheduler/core/model/processor.h"

struct scheduler;
struct task;
struct task_class;
struct worker;

/* Why a task waits at a worker. All else being equal, a worker takes its tasks in this order. */
enum locality {
    LOCALITY_STRONG, /* the task's inputs take up memory, mostly on this worker */
    LOCALITY_WEAK,   /* the task is wanted on this worker, but holds up no memory */
    LOCALITY_NONE,   /* the task is in a shared queue */
};

enum queue_end {
    QUEUE_FRONT,
    QUEUE_BACK
};

struct queue {
    struct list entry; /* in worker->queues or queues->shared, while it has tasks */
    struct task_class *task_class;
    struct worker *worker; /* NULL if it is shared */
    enum locality locality;
    bool is_bound;        /* its tasks can run only on this worker, so none is stolen */
    struct list ordinary; /* the tasks with priority 0, in order */
    struct heap ranked;   /* the others, by priority */

    struct list loose_entry; /* in worker->loose_queues, unless it is bound or shared */
    struct tree_key rank;    /* queue_rank_of() its first task */
    struct list listings;    /* its places in lanes. Kept by lane.h. */
};

struct queues {
    struct list shared;
    size_t ranked_count;    /* tasks in workers' queues with a priority, their own or their job's */
    size_t loose_cpu_count; /* tasks in workers' queues that ask for the CPU, and could be stolen */
    uint64_t last_rank;     /* orders tasks of equal priority */
};

struct queues *queues_create(void);
void queues_destroy(struct queues *queues);

void queue_init_shared(struct queue *queue, struct task_class *task_class);

/*
 * Moves a task to one end of a worker's queue, and wakes that worker. If `worker` is NULL, the task
 * goes to the shared queue of its class, and `locality` is ignored.
 */
void queue_add(struct scheduler *scheduler, struct task *task, struct worker *worker,
               enum locality locality, enum queue_end end);

/*
 * Takes a task out of whatever list `task->entry` is in. If the task was queued it is left waiting,
 * its reservation ends, and a worker's queue that has become empty is freed.
 */
void queue_remove(struct scheduler *scheduler, struct task *task);

/* Returns the task that is next in line, or NULL if the queue is empty. */
struct task *queue_first(const struct queue *queue);

/* The place of a queued task among those of its client. The least goes first. */
struct tree_key queue_rank_of(const struct task *task);

/* Whether `a` goes before `b` for its job's priority, or for its own within one client. */
bool queue_outranks(const struct task *a, const struct task *b);

/* Whether the queued task `a` is to get that kind of processor before `b` does. */
bool queue_goes_before(const struct task *a, const struct task *b, enum processor processor);

/* Returns the task that a thief should take. The queue must not be empty. */
struct task *queue_spare(const struct queue *queue);
