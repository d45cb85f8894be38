/*
 * An attempt is one try at a task on one worker. tasks/attempts.h creates and removes attempts.
 *
 * An attempt that is *revoked* no longer belongs to its task, and its result will be dropped. Its
 * record stays, and counts as load on the worker, until the worker reports that it has stopped.
 *
 * An attempt that stands *aside* takes no turn on its worker, and is no part of its load: a task
 * that waits for others, a call, or a life or a rank whose function has returned.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/id_map.h"
#include "common/base/list.h"
#include "scheduler/core/model/host.h"
#include "scheduler/core/model/scheduler.h"

struct worker;

/* Holds an attempt back from its worker, which is reserved for it meanwhile. */
struct deferred_send {
    struct list entry; /* in attempts->deferred */
    struct attempt *attempt;
    uint64_t journal_entry; /* that must have been written first; or 0 */
};

struct attempt {
    uint64_t id;
    struct task *task;             /* NULL once it is revoked */
    struct task_class *task_class; /* NULL if it was adopted only to be revoked */
    struct worker *worker;
    struct list entry, movable_entry; /* in worker->attempts or ->aside; perhaps in ->movable */
    struct list holder_entry;         /* in host->holders, if it holds cores or RAM */
    struct deferred_send *deferred;   /* until it has been sent, if that has to wait */
    struct gang *gang;                /* if it takes several workers */

    /* Copied from the task, since a revoked attempt may still make these outputs */
    uint64_t first_output;
    uint32_t output_count;
    uint64_t life; /* as in `assign`: the id of its own task if it is a life, or of its callee's */

    /* What it adds to its worker's totals */
    uint64_t share, expected_time, expected_growth;
    struct host_amounts held;

    uint64_t charge;     /* what its client has paid for it so far. Kept by fair_share.h. */
    uint64_t time_taken; /* what it is to pay for in the end; 0 unless its worker has ended it */
    uint64_t aside_since, time_aside; /* it does not pay for waiting */

    /* The memory that its end will free, since it is the last reader of some inputs */
    uint64_t frees_on; /* the id of the worker that has that memory, or 0 */
    uint64_t freed_bytes;

    uint64_t since;    /* when it started, if that has been reported; or else when it could start */
    bool is_cpu_task;  /* it runs beside a GPU's work, and its `share` is of the worker's cores */
    bool can_start;    /* all its inputs exist */
    bool has_started;  /* before the end, this is reported only of a command */
    bool was_recalled; /* its worker has been asked to give it back */
    bool is_retracted; /* it is revoked, and its task is placed again once it has stopped */
    bool runs_alone;   /* its worker is kept for it, and has no other attempt once it is sent */
    bool is_rank;
    bool is_aside;
    bool has_waited; /* it has stood aside for other tasks, now or earlier */
    bool is_settled; /* it is a life or a rank, and its function has returned */
    bool is_meeting; /* it is a rank that waits for `met` */
};

struct attempt_table {
    struct id_map by_id;
    uint64_t created_count; /* by this incarnation of the scheduler */
    struct list deferred;   /* the deferred sends, oldest first */
};

struct attempt_table *attempt_table_create(void);

/* Every attempt must have been removed. */
void attempt_table_destroy(struct attempt_table *attempts);

/* Returns an id that no attempt has had, under this incarnation or an earlier one. */
uint64_t attempt_next_id(struct scheduler *scheduler);

/* Returns the last of those ids, which rise. */
uint64_t attempt_last_id(const struct scheduler *scheduler);

/* Returns NULL if there is no such attempt. */
static inline struct attempt *attempt_by_id(const struct scheduler *scheduler, uint64_t id)
{
    return id_map_get(&scheduler->attempts->by_id, id);
}

/* Returns the attempt that a worker's report is about. Fails if that is not the worker's. */
struct attempt *attempt_find(const struct scheduler *scheduler, const struct worker *worker,
                             uint64_t id, struct error *err);

static inline bool attempt_is_life(const struct attempt *attempt)
{
    return attempt->life && attempt->life == attempt->first_output;
}

static inline bool attempt_is_call(const struct attempt *attempt)
{
    return attempt->life && attempt->life != attempt->first_output;
}

/* Whether it stands aside until other tasks have ended. */
static inline bool attempt_is_waiting(const struct attempt *attempt)
{
    return attempt->is_aside && !attempt->is_settled && !attempt_is_call(attempt);
}

/* The share of its worker that a life holds even while its actor is idle. */
uint64_t attempt_kept_share(const struct attempt *attempt);

static inline bool attempt_is_sent(const struct attempt *attempt)
{
    return !attempt->deferred;
}

/* Reserves the attempt's worker, and lists the attempt among those that wait to be sent. */
void attempt_defer_send(struct scheduler *scheduler, struct attempt *attempt);

/* Takes the attempt off that list, and releases its worker unless it has a gang or runs alone. */
void attempt_end_deferral(struct scheduler *scheduler, struct attempt *attempt);

/* Lets a worker that has been reserved for the attempt take tasks again. */
void attempt_release_worker(struct scheduler *scheduler, const struct attempt *attempt);

/* Makes sure that the attempt is not stolen, by taking it off its worker's list of movable ones. */
void attempt_fix_in_place(struct attempt *attempt);

/* Notes that the attempt has started. Only the first call counts as a try of its task. */
void attempt_note_start(struct attempt *attempt);

/* Tells the worker to stop the attempt, and detaches its task, whose state the caller sets. */
void attempt_revoke(struct scheduler *scheduler, struct attempt *attempt);

/* The part of `time` that a task with that share of a worker is charged. */
static inline uint64_t share_of_time(uint64_t time, uint64_t share)
{
    return share == WHOLE_SHARE ? time : (uint64_t)((double)time * (double)share / WHOLE_SHARE);
}

/* When the attempt has most likely started, if it has. Workers report that only for commands. */
uint64_t attempt_likely_start(const struct attempt *attempt);
