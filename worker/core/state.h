/* The worker's records, shared by the files of its core. */
#pragma once

#include "common/map.h"
#include "common/must.h"
#include "proto/code.h"
#include "proto/retry.h"
#include "worker/core/core.h"
#include "worker/core/pool.h"

/* Something that waits for room in the pool. One of the two functions is called, at a turn's end.
 */
struct request {
    struct list entry;
    uint64_t size;
    void (*granted)(struct worker_core *, struct request *, struct block *);
    void (*refused)(struct worker_core *, struct request *, const struct error *);
    bool is_lease; /* would like more than `size`, and waits only for a new slab */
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

enum copy_state {
    COPY_ABSENT,
    COPY_AWAITING_ROOM,
    COPY_FETCHING,
    COPY_RETRYING, /* until `retry_at`, and then until the scheduler has answered */
    COPY_RESIDENT,
};

/* This worker's copy of a buffer, or the promise of one. */
struct copy {
    uint64_t id;
    enum copy_state state;
    size_t references; /* attempts, pins, and the scheduler if `is_listed` */
    size_t readers;    /* those of them that are inputs or pins */
    bool is_listed;    /* the scheduler will say when to drop it */
    bool is_promised;  /* to its last user, which may overwrite it at any moment */

    uint64_t size;
    struct span layout, value; /* owned */
    struct block *block;       /* NULL if inline */

    struct job *producer; /* until it ends */
    struct list waiters;  /* jobs */

    uint64_t holder;
    char *address; /* "" if the holder is a client */
    struct retries retries;
    uint64_t retry_at;
    struct request request; /* its entry is also the place in core->retries */
};

/* An attempt, as the worker has it. */
struct job {
    uint64_t attempt;
    const struct definition *function; /* not to be used once revoked */
    struct span args;
    struct copy **inputs, **outputs;
    bool *is_last_use;
    uint32_t input_count, output_count;
    uint32_t checked;  /* inputs that were found usable */
    struct list entry; /* in a copy's waiters, or in core->ready */

    struct executor *executor; /* while it has a ticket */
    uint64_t ticket;
    VEC(struct block *) blocks;
    uint64_t appetite; /* what it has asked for in this run */
    struct request request;
    struct block *reservation; /* for a rerun after starving */

    bool is_revoked;
    bool was_started;     /* by an executor that has just died */
    bool is_suspect;      /* in flight at a crash, so it runs alone */
    bool has_overwritten; /* an input, so it cannot run again */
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
    struct msg_function runtime; /* with the strings of its key, owned */
    struct claims *claims;
    struct executor_outboxes outboxes;

    struct job *tickets[TICKET_WINDOW]; /* NULL where one was taken back */
    uint64_t last_issued, last_finished;
    VEC(struct msg_result) results; /* of the next to finish, with bytes of their own */

    struct map functions, slabs; /* that it has */
    VEC(struct code_hash) codes;
    struct block *lease;
    struct request request;
    uint64_t needy_ticket;
    bool is_ending_lease;

    uint64_t idle_since, kill_at;
    struct error last_words;
};

struct worker_core {
    struct worker_options options;
    uint64_t now, deadline;
    struct decoder decoder;
    struct bytes outbox;
    VEC(struct worker_action) actions;
    size_t actions_taken;
    uint64_t last_id; /* of slabs and executors */

    struct list codes;
    struct bytes partial_code;
    struct map functions; /* struct definition */

    struct map copies, jobs;
    struct list ready, retries;
    struct list executors;

    struct pool pool;
    struct list slabs, requests;
    uint64_t last_movement; /* of memory or of tasks, which is what requests wait for */
    uint64_t grow_after;    /* the device has refused a slab */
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

static inline size_t in_flight(const struct executor *executor)
{
    return executor->last_issued - executor->last_finished;
}

/* ---- memory.c: slabs, and those who wait for room in them ---- */

void memory_request(struct worker_core *, struct request *request);
void memory_run(struct worker_core *);
void slab_created(struct worker_core *, uint64_t id, struct span handle,
                  const struct error *failure);
void slab_destroyed(struct worker_core *, uint64_t id);
void slabs_share(struct worker_core *, struct executor *executor);
void slabs_free(struct worker_core *);

/* ---- store.c: copies of buffers, and fetching and serving them ---- */

/* Finds or creates it. */
struct copy *copy_acquire(struct worker_core *, uint64_t id);
void copy_release(struct worker_core *, struct copy *copy);
/* Makes it resident: in `block`, which it takes, or inline. */
void copy_fill(struct worker_core *, struct copy *copy, struct block *block);
void copy_describe(struct copy *copy, uint64_t size, struct span layout, struct span value);
/* Returns its block, and leaves it absent. */
struct block *copy_take_block(struct worker_core *, struct copy *copy);
void copy_list(struct copy *copy);
void copy_drop(struct worker_core *, uint64_t id);

void store_on_ready(struct worker_core *, const struct msg_ready *ready);
void store_on_offer(struct worker_core *, uint64_t client, const struct msg_offer *offer);
void store_on_transfer_ended(struct worker_core *, struct pin *base, const struct error *failure);
void store_on_transfer_released(struct worker_core *, struct pin *base);
void store_run(struct worker_core *);

/* ---- jobs.c: attempts, from assignment to their end ---- */

bool job_assign(struct worker_core *, const struct msg_assign *assign, struct error *err);
void job_revoke(struct worker_core *, uint64_t attempt);
/* Puts it where it belongs: behind an input that is not usable yet, or among the ready. */
void job_reconsider(struct worker_core *, struct job *job);
void jobs_wake(struct worker_core *, struct copy *copy);
/* Reports its end, and frees it. `failure` is NULL if its outputs have been filled. */
void job_end(struct worker_core *, struct job *job, uint64_t duration, const struct error *failure);
/* It had a ticket that came to nothing. With `is_starved`, it first waits for what it asked for. */
void job_rerun(struct worker_core *, struct job *job, bool is_starved);
/* Gives tickets to the ready, in order. */
void jobs_run(struct worker_core *);

/* ---- executors.c: their lives ---- */

struct executor *executor_by_id(const struct worker_core *, uint64_t id);
bool executor_suits(const struct executor *executor, const struct definition *function);
/* The executor that can take a job now, or NULL if it must wait. */
struct executor *executor_for(struct worker_core *, const struct job *job);
void executor_started(struct worker_core *, struct executor *executor, struct claims *claims);
void executor_exited(struct worker_core *, struct executor *executor, const struct error *failure);
void executors_forget_function(struct worker_core *, uint64_t id);
void executors_run(struct worker_core *);

/* ---- tickets.c: jobs in an executor's ring ---- */

void ticket_issue(struct executor *executor, struct job *job);
/* False if the executor has started it. */
bool ticket_take_back(struct job *job);
bool ticket_on_report(struct worker_core *, struct executor *executor,
                      const struct message *message, struct error *err);
void ticket_forget_results(struct executor *executor);
/* Frees what is left of the lease. */
void lease_end(struct worker_core *, struct executor *executor);
