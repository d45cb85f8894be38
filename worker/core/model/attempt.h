/*
 * The worker's record of an attempt, which is one try at a task, and the table that owns these
 * records. worker/core/attempts/pipeline.h describes an attempt's way through the worker.
 */
#pragma once

#include "common/base/id_map.h"
#include "common/base/list.h"
#include "common/base/vec.h"
#include "worker/core/model/definitions.h"
#include "worker/core/model/shortage.h"

enum attempt_state {
    ATTEMPT_WAITING,  /* It is not yet known where each input will come from. */
    ATTEMPT_QUEUED,   /* It waits for its turn to get memory, and holds none. */
    ATTEMPT_PINNING,  /* It heads the queue, has pinned its inputs, and keeps the room it gets. */
    ATTEMPT_ADMITTED, /* It has all its room. It waits for its inputs or a lane, or is launched. */
};

/* These are as in `assign`. */
struct life_terms {
    uint64_t concurrency, kept_share;
    bool is_generator;
};

/* How far a rank has come. attempts/ranks.h keeps this. */
struct rank_state {
    bool has_met; /* its first meeting is over, so it may start */
    bool is_meeting;
    struct bytes met;            /* that meeting's answer, encoded */
    uint64_t duration, ended_at; /* of its function, once it has settled */
};

#define RESERVATION_NOT_CHOSEN UINT64_MAX

struct attempt {
    /* What the scheduler assigned. */
    uint64_t id, task;
    struct task_function *function; /* may have been freed once the attempt is revoked */
    struct span args;               /* owned */
    uint64_t share;                 /* of the worker, out of WHOLE_SHARE; 0 for a CPU task */
    uint64_t cpus, host_memory;     /* what it has asked of the host; 0 if it has not */
    uint64_t time_limit;            /* 0 for none */
    struct replica **inputs, **outputs;
    bool *is_last_use; /* for each input: no other task will read it */
    uint32_t input_count, output_count;
    bool is_command;
    bool is_cpu_task; /* it runs beside a GPU's work, and host memory stands in for the pool */
    bool is_suspect;  /* it was running when an executor crashed, so it must run alone */
    bool is_revoked;
    uint64_t depth, priority; /* which its subtasks start from */
    uint64_t life;            /* as in `assign` */
    struct life_terms terms;  /* if it constructs one */
    bool is_rank;

    /* How far it has come. */
    enum attempt_state state;
    uint32_t checked_inputs; /* how many inputs, from the first, are good enough for this state */
    struct list entry;       /* in the one list where it waits; in none while it is launched */
    bool is_aside;           /* it is admitted, but no other attempt waits for it to end */
    bool is_waiting;         /* its function waits for other tasks */
    bool is_settled; /* its function has succeeded, and it holds no memory but its outputs */
    bool is_suspended, is_resumable; /* it is a call that has gone on in the background */
    struct rank_state rank;

    /* Its memory for outputs and scratch. */
    uint64_t needed_bytes;      /* what the task declared, or more if a run has starved */
    uint64_t reservation_size;  /* what admission asks for, or RESERVATION_NOT_CHOSEN */
    struct block *reservation;  /* the part of that room which is not yet allocated, or NULL */
    VEC(struct block *) blocks; /* this run's allocations, in order; NULL for one that was taken */
    uint64_t allocated_bytes;   /* what this run has allocated, and what it has been refused */
    bool has_starved;           /* some run stopped because an allocation was refused */
    bool needs_one_block;       /* the pool is fragmented, so it asks for all its room at once */
    bool may_pass_limit;        /* spilling has not made room, so the pool may grow further */
    bool may_retire_executors; /* nothing else has made room, so any idle executor may have to go */

    /* Its memory outside the pool. attempts/headroom.h explains that. */
    struct shortage *shortage; /* owned; NULL unless a run has run out of such memory */
    bool needs_empty_gpu;      /* it gets all the memory that the worker can take back */

    /* Its inputs in host memory, which host_inputs.c chooses. */
    enum host_reading host_reading;
    bool *is_wanted_on_host; /* for each input: admission brings it there, and not into the pool */
    uint64_t host_bytes;     /* the size of those inputs together */
    uint64_t host_budget;    /* the most that they may take */

    /* Private copies of its inputs, which a Python task makes. admission.c explains them. */
    bool has_copied_inputs;  /* some of what a run asked for was for such copies */
    bool moves_inputs;       /* the pool cannot hold both the inputs and the copies */
    bool has_moved_inputs;   /* the executor has the inputs in its heap, so they are unpinned */
    bool awaits_reservation; /* the inputs have been moved, and the reservation is still to come */

    /* Its present launch. */
    bool has_started;     /* it is a command, a call or a rank, and is known to have started */
    bool has_exited;      /* it is a command that has ended, and only its output is left to read */
    bool has_overwritten; /* it has written over an input, so it cannot run again */
    bool has_trimmed;     /* it has given the GPU memory back, so that the pool could grow */
    bool found_gpu_empty; /* it was the first and only task of the only executor, with no pool */
    bool lacks_reservation; /* it has moved its inputs, and executors may hold the room for more */
    bool is_overdue;        /* it has run past its time limit */
    bool was_interrupted;   /* its executor had started it, and has died */
    struct lane *lane;      /* NULL unless it is launched */
    uint64_t launch;        /* the launch id */
    uint64_t started_at;    /* NEVER until it starts; noted only if it has a time limit */
    uint64_t kill_at;       /* when its executor will be killed to stop it, or NEVER */
};

static inline bool attempt_is_life(const struct attempt *attempt)
{
    return attempt->life && attempt->life == attempt->task;
}

static inline bool attempt_is_call(const struct attempt *attempt)
{
    return attempt->life && attempt->life != attempt->task;
}

/*
 * Whether this worker must not start it again. That is so for a call or a rank that has started,
 * and for a task that was waiting, since the scheduler has to cancel its subtasks.
 */
static inline bool attempt_is_spent(const struct attempt *attempt)
{
    return attempt->is_waiting ||
           (attempt->has_started && (attempt_is_call(attempt) || attempt->is_rank));
}

/*
 * Whether the attempt must have an executor to itself. A function with a time limit must, because
 * the only way to stop it is to kill the executor. A limit on RAM applies to a whole executor too.
 */
static inline bool attempt_runs_alone(const struct attempt *attempt)
{
    if (attempt->is_suspect || attempt->host_memory || attempt->is_rank || attempt_is_life(attempt))
        return true;
    return attempt->time_limit && !attempt->is_command;
}

struct attempt_table {
    struct id_map by_id;
    size_t cpu_task_count;
    struct list woken; /* the attempts whose inputs will be checked at the end of this turn */
};

/* Counts the attempts that take a share of the worker, which are all but the CPU tasks. */
static inline size_t attempt_table_sharing_count(const struct attempt_table *table)
{
    return table->by_id.count - table->cpu_task_count;
}

void attempt_table_init(struct attempt_table *table);

/* The table must be empty. */
void attempt_table_free(struct attempt_table *table);

/* Returns NULL if there is no such attempt. */
static inline struct attempt *attempt_table_get(const struct attempt_table *table, uint64_t id)
{
    return id_map_get(&table->by_id, id);
}

/*
 * Creates an attempt from a valid `assign`, and wakes it. The caller must then fill in the arrays
 * `inputs` and `outputs`.
 */
struct attempt *attempt_table_add(struct attempt_table *table, const struct msg_assign *assign,
                                  struct task_function *function);

/* Frees an attempt, which must hold no launch, no memory and no replica any more. */
void attempt_table_remove(struct attempt_table *table, struct attempt *attempt);

/* Takes an attempt out of the list where it waits, to have all its inputs checked again. */
static inline void attempt_table_wake(struct attempt_table *table, struct attempt *attempt)
{
    attempt->checked_inputs = 0;
    list_move_back(&table->woken, &attempt->entry);
}

/* Wakes and empties a list of attempts. The check of each resumes at the input that stopped it. */
static inline void attempt_table_wake_all(struct attempt_table *table, struct list *waiters)
{
    list_append_all(&table->woken, waiters);
}
