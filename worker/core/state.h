/* The worker's records, shared by the files of its core. */
#pragma once

#include "common/base/heap.h"
#include "common/base/id_map.h"
#include "common/base/must.h"
#include "proto/codec/code.h"
#include "proto/link/retry.h"
#include "worker/core/core.h"
#include "worker/core/pool.h"

/* ---- Memory ---- */

/*
 * Something other than a duty that waits for room. One of its functions is called at a turn's end.
 */
struct request {
    struct list entry;
    uint64_t size;
    void (*granted)(struct worker_core *, struct request *, struct block *);
    void (*refused)(struct worker_core *, struct request *, const struct error *);
    bool is_lease; /* would like more than `size`, and waits only for room that is on its way */
};

struct slab {
    struct list entry;
    uint64_t id, size;
    enum {
        SLAB_CREATING,
        SLAB_ACTIVE,
        SLAB_UNMAPPING,
        SLAB_DESTROYING
    } state;
    struct block *first; /* while active */
    char handle[SLAB_HANDLE_SIZE];
    uint64_t empty_since;
};

/* Host memory or the disk. Each is one range of offsets. */
struct tier {
    struct pool pool;
    struct block *first; /* NULL if there is no such tier */
};

struct spill {
    struct tier host, disk;
    struct heap victims, host_victims; /* copies that may move down, the one needed last first */
    struct list duplicates;            /* copies that are in the pool, and still on disk too */
    struct list discards;              /* blocks of the disk that the driver has yet to clear */
    size_t move_count;
    uint64_t leaving_bytes, demoting_bytes; /* on their way out of the pool, and of host memory */
    uint64_t clock;                         /* counts uses, to tell the least recent */
    uint64_t host_empty_since;              /* NEVER while it is in use, or has been given back */
    uint64_t write_after;                   /* the disk has refused a write */
    struct error problem;
};

/* ---- Buffers ---- */

enum copy_state {
    COPY_ABSENT,
    COPY_RETRYING, /* until `retry_at`, and then until the scheduler has named a holder */
    COPY_REMOTE,   /* it can be fetched, once there is room */
    COPY_FETCHING,
    COPY_SPILLED,
    COPY_LOADING,
    COPY_RESIDENT,
};

/* What only a copy that is too large to be inline needs. */
struct storage {
    struct copy *copy;
    struct block *block, *host, *disk; /* any may be NULL */
    uint64_t *checksums;               /* of what is on disk */
    size_t lends;                      /* transfers and moves that use one of those blocks */
    struct heap_node victim_node, host_victim_node;
    struct list duplicate_entry;

    uint64_t holder;
    char *address; /* "" if the holder is a client */
    struct retry_state retries;
    uint64_t retry_at;
    struct request request; /* its entry is also the place in core->retries */
};

/* This worker's copy of a buffer, or the promise of one. */
struct copy {
    uint64_t id;
    enum copy_state state;
    bool is_listed;      /* the scheduler will say when to drop it */
    bool is_promised;    /* to its last user, which may overwrite it at any moment */
    bool is_forgotten;   /* its id is free for another copy, and only revoked duties use it */
    bool is_counted;     /* only while a duty's inputs are being added up */
    uint32_t references; /* duties, lends, and the scheduler if `is_listed` */
    uint32_t readers;    /* duties that have it as an input */
    uint32_t pins;       /* those of them that keep it in the pool */
    uint64_t next_use;   /* as in the `forecast` message */

    uint64_t size;
    struct span layout, value; /* owned */
    struct storage *storage;   /* NULL if inline, or not described yet */

    struct duty *producer; /* until it ends */
    struct list waiters;   /* duties */
};

static inline struct block *block_of(const struct copy *copy)
{
    return copy->storage ? copy->storage->block : NULL;
}

/* ---- Tasks ---- */

struct task_function {
    struct definition definition;
    uint64_t appetite; /* what its last run allocated */
};

enum duty_stage {
    DUTY_WAITING,  /* until it is known where each input will come from */
    DUTY_QUEUED,   /* for memory, and holding none */
    DUTY_PINNING,  /* the first of those, and holding what it has got so far */
    DUTY_ADMITTED, /* it has room for its inputs and outputs; it waits for them, or runs */
};

/* An attempt, as the worker has it. */
struct duty {
    uint64_t attempt, task;
    struct task_function *function; /* not to be used once revoked */
    struct span args;
    struct span detail; /* of the failure that it is being ended with; not owned */
    uint64_t share, time_limit;
    struct copy **inputs, **outputs;
    bool *is_last_use;
    uint32_t input_count, output_count;
    enum duty_stage stage;
    uint32_t checked;  /* inputs that this stage is done with */
    struct list entry; /* in a copy's waiters, or in one of the core's lists */

    uint64_t need;        /* for outputs and scratch: declared, or what it starved of */
    uint64_t wanted;      /* the reservation that it is being admitted with, which may be a guess */
    uint64_t outgrown_by; /* all that it needs, if that has turned out to be past the limit */
    struct block *reservation;
    VEC(struct block *) blocks;
    uint64_t appetite; /* what it has asked for in this run */

    struct lane *lane; /* while it has a launch */
    uint64_t launch;
    uint64_t started_at; /* known only if it has a time limit */
    uint64_t ended_at;   /* if its executor has said */
    uint64_t kill_at;    /* once it is to be stopped, and is in the way */

    bool is_command;
    bool is_revoked;
    bool is_overdue;
    bool has_started; /* if it is a command */
    bool has_starved;
    bool is_gathering;    /* the pool is too fragmented for it, so it needs one block for all */
    bool was_started;     /* by an executor that has just died */
    bool is_suspect;      /* in flight at a crash, so it runs alone */
    bool is_unproven;     /* as in the `ended` message */
    bool has_overwritten; /* an input, so it cannot run again */

    bool has_copied_inputs;  /* as in the `finished` message */
    bool moves_inputs;       /* as in the `run` message */
    bool has_moved_inputs;   /* so it no longer pins them */
    bool awaits_reservation; /* which comes only after that */
};

/* A function with a time limit has an executor to itself, so that stopping it harms no other. */
static inline bool runs_alone(const struct duty *duty)
{
    return duty->is_suspect || (duty->time_limit && !duty->is_command);
}

struct lane {
    struct executor *executor;
    uint64_t last_issued, last_finished;
    uint64_t share;                       /* of the worker, that it takes while it has launches */
    struct duty *launches[LAUNCH_WINDOW]; /* NULL where one was taken back */
};

struct executor {
    struct list entry;
    uint64_t id;
    enum {
        EXECUTOR_STARTING,
        EXECUTOR_RUNNING,
        EXECUTOR_RETIRING,
        EXECUTOR_KILLED
    } state;
    struct msg_function runtime; /* its key: its first function's id, and strings that it owns */
    bool is_shell;
    struct claims *claims;
    struct executor_outboxes outboxes;

    struct lane *lanes[LANE_COUNT]; /* made when first used */
    size_t in_flight, revoked_count;
    bool has_worked;
    bool is_exclusive; /* since it was last idle, it has had a launch that must not share it */
    bool has_loner;    /* a launch that runs alone */
    VEC(struct msg_result) results; /* of the next to finish, with bytes of their own */

    struct map functions, slabs; /* that it has */
    VEC(struct code_hash) codes;
    struct map keepsakes;
    struct block *lease;
    struct request request;
    uint64_t needy_launch;
    bool is_ending_lease;

    uint64_t idle_since, kill_at;
    struct error last_words;
};

struct worker_core {
    struct worker_options options;
    uint64_t now, deadline;
    bool is_dismissed;
    struct decoder decoder;
    struct bytes outbox;
    VEC(struct worker_action) actions;
    size_t actions_taken;
    uint64_t last_id; /* of slabs and executors */
    VEC(uint64_t) scratch;

    struct list codes;
    struct bytes partial_code;
    struct map functions;

    struct id_map copies, duties;
    size_t forgotten_count; /* of copies that are not among those */
    struct list retries;
    size_t transfer_count, fetch_count; /* under way; the second are among the first */

    struct list woken;  /* duties whose inputs have news */
    struct list queue;  /* duties that wait for memory */
    struct list parked; /* those of them that nothing here can make room for */
    struct list ready;  /* duties that wait for a launch */
    size_t admitted_count;
    struct duty *lone_duty; /* admitted alone, since it moves its inputs; or NULL */
    struct list executors;
    uint64_t busy_share; /* of all lanes that have launches */

    bool is_vacating; /* for another worker's command */

    struct pool pool;
    struct list slabs, requests;
    struct spill spill;
    bool awaits_empty_slabs; /* something does, in this turn, so they are given back */
    bool was_waiting;        /* something did, for room, when the last turn ended */
    uint64_t stuck_since;    /* NEVER if memory has been freed, or a task has ended, since */
    uint64_t last_refusal, unpark_at;
    uint64_t grow_after; /* the device has refused a slab */
    struct error growth_failure;
    struct msg_usage usage, reported_usage;
};

#define REPORT(core, ...) must(ENCODE(&(core)->outbox, __VA_ARGS__))
#define COMMAND(executor, ...) must(ENCODE(&(executor)->outboxes.control, __VA_ARGS__))

static inline void act(struct worker_core *core, struct worker_action action)
{
    must(vec_push(&core->actions, action));
}

/* True if `time` has come; otherwise the next turn will end no later. For use at a turn's end. */
static inline bool is_due(struct worker_core *core, uint64_t time)
{
    if (time > core->now)
        core->deadline = min_u64(core->deadline, time);
    return time <= core->now;
}

/* Something has happened that may have made room. */
static inline void note_movement(struct worker_core *core)
{
    core->stuck_since = NEVER;
    core->unpark_at = 0;
}

static inline size_t in_flight(const struct lane *lane)
{
    return lane->last_issued - lane->last_finished;
}
