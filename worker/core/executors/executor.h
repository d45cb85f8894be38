/*
 * The worker's record of an executor, which is a child process that runs tasks, and the list that
 * owns these records. lifecycle.h decides when executors start and retire.
 */
#pragma once

#include "common/base/list.h"
#include "common/base/map.h"
#include "proto/codec/definition.h"
#include "worker/core/executors/executor_index.h"
#include "worker/core/model/attempt.h"
#include "worker/core/model/context.h"
#include "worker/core/model/definitions.h"
#include "worker/core/model/room_request.h"
#include "worker/ipc/claims.h"

enum executor_state {
    EXECUTOR_STARTING,
    EXECUTOR_RUNNING,
    EXECUTOR_RETIRING, /* It has been asked to exit. */
    EXECUTOR_KILLED,   /* The driver has been asked to kill it. */
};

/* Room in the pool from which an executor allocates without asking. See attempts/leases.h. */
struct lease {
    struct block *block;         /* the part that is not yet allocated, or NULL */
    bool is_recalled;            /* the executor has been asked to give `block` back */
    struct room_request request; /* for the room that the executor is waiting for */
    uint64_t waiting_launch;     /* the launch that needs that room */
    uint64_t refused_bytes;      /* the size of the last request, if that has been refused */
};

/* See trim.h. */
struct trim_state {
    bool is_needed;  /* a launch has ended since the executor was last asked to trim */
    bool is_awaited; /* it has been asked, and has not answered */
    uint64_t asked_at;
};

struct executor {
    struct list entry; /* in executors.all */
    struct executor_entries entries;
    uint64_t id;
    enum executor_state state;
    /* The fields of its first function that decide which others it can run. It owns the strings. */
    struct msg_function runtime;
    bool is_shell;         /* it runs commands */
    bool is_cpu_only;      /* it runs a GPU worker's CPU tasks, and maps only host memory */
    uint64_t cpus;         /* that each of its tasks has asked for, which sets its thread counts */
    uint64_t host_memory;  /* the limit on its RAM that the driver has been given; 0 for none */
    struct claims *claims; /* shared with the process; NULL until that has started */
    struct executor_outboxes outboxes;
    uint64_t kill_at;         /* when it will be killed for being slow to retire, or NEVER */
    struct error fatal_error; /* why it is exiting, if it has reported that */
    bool lacks_gpu_memory;    /* that reason is a full GPU */
    uint64_t oom_peak;        /* once it has exited: as `size` in EXECUTOR_EXITED */
    bool is_spent;            /* it takes no more launches, and retires once it is idle */
    bool has_had_successor;   /* an executor of a later generation has existed beside it */
    bool has_predecessor;     /* one of an earlier generation may still exist */
    uint64_t life;            /* of the actor that it holds, and whose calls alone it runs; or 0 */
    bool is_waiting;          /* its function waits for other tasks, so its lanes take no share */
    bool serves_subtasks; /* it is of use until `forget_program`, even when it has no functions */

    /* What it has been sent. */
    struct map functions;    /* a set of ids */
    struct digest_map codes; /* a set of hashes */

    /* Its launches, which lane.c keeps track of. */
    struct lane *lanes[LANE_COUNT]; /* created in order, as they are needed */
    size_t in_flight;               /* launches that it has not reported as finished */
    size_t revoked_count;           /* those of them that were revoked too late to be taken back */
    uint64_t idle_since;            /* when its last launch finished, or it was created */
    uint64_t first_launch_at;       /* or NEVER */
    uint64_t finished_count;        /* launches that it has reported as finished */
    bool has_cpu_launch;  /* since it was last idle: a launch that keeps its one thread busy */
    bool has_lone_launch; /* since it was last idle: a launch that must run alone */

    /* What other modules keep for each executor. */
    struct trim_state trim;         /* trim.c, apart from `is_needed`, which lane.c sets */
    struct map slabs;               /* slabs.c: the slabs that it has mapped, by id */
    struct map retained_blocks;     /* retained_blocks.c: by the ids that the executor chose */
    struct lease lease;             /* leases.c, apart from executors_recall_leases() */
    VEC(struct msg_result) results; /* results.c: the outputs of the next launch to finish */
};

struct executors {
    struct worker_context *context;
    const struct attempt_table *attempts;
    struct list all;         /* oldest first */
    uint64_t busy_share;     /* the sum of all lanes' shares; past WHOLE_SHARE only after a wait */
    uint64_t kept_share;     /* the sum of the shares that actors hold */
    struct lane *whole_lane; /* the lane that takes the whole worker, or NULL */
    struct executor_index index;
};

/* Returns the executor's outboxes, for the caller to append to, and has the driver send them. */
static inline struct executor_outboxes *executor_outboxes(struct executor *executor)
{
    struct executor_entries *entries = &executor->entries;
    if (list_is_empty(&entries->recipient))
        list_push_back(&entries->index->recipients, &entries->recipient);
    return &executor->outboxes;
}

/* Queues a control message: SEND_TO_EXECUTOR(executor, stop, .launch = 7). */
#define SEND_TO_EXECUTOR(executor, ...) \
    must(ENCODE(&executor_outboxes(executor)->control, __VA_ARGS__))

void executors_init(struct executors *executors, struct worker_context *context,
                    const struct attempt_table *attempts);

/* Every executor must have been removed. */
void executors_free(struct executors *executors);

/* Returns the executor with this id, which must exist. */
struct executor *executors_get(const struct executors *executors, uint64_t id);

/* Adds an executor that suits the attempt, and asks the driver to start it. */
void executors_add(struct executors *executors, const struct attempt *attempt);

/* Marks an executor as running, and sends it the worker's settings. */
void executor_on_started(struct executors *executors, struct executor *executor,
                         struct claims *claims);

/* Keeps the reason that an executor gives for the exit that is about to follow. */
void executor_on_failed(struct executor *executor, const struct msg_executor_failed *failed);

/* Frees an executor that has exited. The other modules must have freed what they keep in it. */
void executor_remove(struct executor *executor);

static inline bool executor_has_nothing_to_run(const struct executor *executor)
{
    return executor->state == EXECUTOR_RUNNING && executor->in_flight == 0;
}

/* Whether it is free for any task, or to be retired. An actor's never is. */
static inline bool executor_is_idle(const struct executor *executor)
{
    return executor_has_nothing_to_run(executor) && !executor->life;
}

static inline bool executor_is_leaving(const struct executor *executor)
{
    return executor->state == EXECUTOR_RETIRING || executor->state == EXECUTOR_KILLED;
}

/* Whether the executor has the runtime that the function needs, and takes launches. */
bool executor_can_run(const struct executor *executor, const struct task_function *function);

/* An actor inherits nothing from earlier tasks. A Python generator is spared the wait for that. */
static inline bool attempt_needs_new_executor(const struct attempt *attempt)
{
    return attempt_is_life(attempt) &&
           !(attempt->terms.is_generator && is_python(&attempt->function->definition.message));
}

/* Whether it can run the attempt's function, and was started for the cores that the attempt has. */
static inline bool executor_suits(const struct executor *executor, const struct attempt *attempt)
{
    if (attempt_needs_new_executor(attempt) && executor->first_launch_at != NEVER)
        return false;
    return executor->is_cpu_only == attempt->is_cpu_task && executor->cpus == attempt->cpus &&
           executor_can_run(executor, attempt->function);
}

/* Whether the executor maps the pool, and so has a CUDA context on a GPU worker. */
static inline bool executor_uses_pool(const struct executor *executor)
{
    return !executor->is_shell && !executor->is_cpu_only;
}

/* Whether its exit may free device memory. A retained input keeps its block of the pool too. */
static inline bool executor_may_hold_device_memory(const struct executor *executor)
{
    return executor_uses_pool(executor) || executor->retained_blocks.count > 0;
}

/*
 * Has the driver limit the executor's RAM to `bytes`, or to any amount for 0. A limit is given
 * again for each launch, because the driver leaves out what earlier ones have put in the pool.
 */
void executor_limit_memory(struct executors *executors, struct executor *executor, uint64_t bytes);

/* Whether a busy Python executor has a later generation of the same client's modules. */
bool executor_has_busy_successor(const struct executors *executors,
                                 const struct executor *executor);

/* Asks for a review of the executors that have an earlier generation of the same modules. */
void executor_review_predecessors(struct executors *executors, struct executor *executor);

/* Sends the executor a function and its code, leaving out whatever it has already. */
void executor_send_function(struct executor *executor, struct task_function *function);

/* Makes each executor that has this function forget it. */
void executors_forget_function(struct executors *executors, const struct task_function *function);

/* Lets the executors of that program's subtasks retire. */
void executors_forget_program(struct executors *executors, uint64_t program);

/*
 * Asks each executor for the rest of its lease. Returns true if some lease will come back soon,
 * because its executor has no launch to finish first.
 */
bool executors_recall_leases(struct executors *executors);

/* Whether any executor may hold device memory outside the pool, or runs a command that may. */
bool executors_may_hold_device_memory(const struct executors *executors);
