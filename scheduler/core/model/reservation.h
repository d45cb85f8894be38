/*
 * A reservation keeps what a queued task needs on one worker, as that comes free, from the tasks
 * that would otherwise keep taking it in smaller amounts. The task stays in its queue, so any other
 * worker that can start it first still does. The reservation ends when the task leaves the queue.
 *
 * policy/reservations.h decides who gets one, and policy/backfill.h what may run meanwhile.
 */
#pragma once

#include "common/base/heap.h"
#include "common/base/list.h"
#include "common/base/map.h"
#include "scheduler/core/model/scheduler.h"

struct resource;
struct task;
struct worker;

/* Something that tasks use up while they run, and so may have to wait for. */
struct scarcity {
    enum scarcity_kind {
        SCARCE_CORES, /* these three are the host's */
        SCARCE_RAM,
        SCARCE_GPUS,
        SCARCE_SHARE, /* these are the worker's */
        SCARCE_RESOURCE,
        SCARCE_TURN, /* all that the task needs is free, but is kept for others */
    } kind;
    const struct resource *resource; /* in the worker's list, if it is one of those; or NULL */
};

struct reservation {
    struct task *task;
    uint64_t made_at;

    /* Where it is */
    struct worker *worker;
    struct scarcity scarcity; /* what the task lacked there */
    uint64_t sequence;        /* of its coming there; it gives way to those that came before it */
    struct list worker_entry; /* in worker->member.reservations */
    struct list host_entry;   /* in host->reservations, if the task would hold any of the host's */

    /* Kept by policy/reservations.h */
    struct heap_node review_node; /* in reservations->reviews */
    uint64_t may_move_at;
    uint64_t won_at;       /* when it last took another reservation's place, or NEVER */
    uint64_t last_attempt; /* the id of the newest attempt when it came there */
    uint64_t caution; /* the least that a filler is taken to last, since one has delayed the task */
};

struct reservation_table {
    struct map by_task; /* by the task's id */
    struct heap reviews;
    uint64_t last_sequence;
};

struct reservation_table *reservation_table_create(void);

/* Every reservation must have ended. */
void reservation_table_destroy(struct reservation_table *reservations);

/* Returns NULL if the task has none. */
struct reservation *reservation_of(const struct scheduler *scheduler, const struct task *task);

/* The task must be queued, and have no reservation. */
struct reservation *reservation_create(struct scheduler *scheduler, struct task *task,
                                       struct worker *worker, struct scarcity scarcity);

/* Moves a reservation to another worker, and wakes those that it may have held back. */
void reservation_move(struct scheduler *scheduler, struct reservation *reservation,
                      struct worker *worker, struct scarcity scarcity);

/* Frees a reservation, and wakes the workers that it may have held back. */
void reservation_end(struct scheduler *scheduler, struct reservation *reservation);

/* Ends all that are on a worker which is leaving. */
void reservation_end_all_on(struct scheduler *scheduler, struct worker *worker);

/* Has the workers that it may be holding back look for a task again. */
void reservation_wake_workers(struct scheduler *scheduler, const struct reservation *reservation);

static inline void reservation_end_if_any(struct scheduler *scheduler, const struct task *task)
{
    if (scheduler->reservations->by_task.count == 0)
        return;
    struct reservation *reservation = reservation_of(scheduler, task);
    if (reservation)
        reservation_end(scheduler, reservation);
}
