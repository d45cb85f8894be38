/*
 * The record of a simulated executor of planned tasks, which the three files that model it share:
 * task_executor.c reads its rings, task_call.c calls the functions, and task_work.c does their
 * work.
 */
#pragma once

#include "common/base/list.h"
#include "common/base/map.h"
#include "common/base/must.h"
#include "proto/codec/message.h"
#include "tests/simulator/library_memory.h"
#include "tests/simulator/running.h"
#include "worker/core/model/extent.h"
#include "worker/ipc/claims.h"

struct program_client;
struct world;

/* A launch has a block for each possible output, and then one for its scratch memory. */
enum {
    SCRATCH_BLOCK = MAX_OUTPUTS,
    BLOCK_COUNT
};

/* What is left of a lease or a reservation. Blocks are taken from its front. */
struct free_range {
    uint64_t slab, offset, size;
};

/* Memory in the pool, or in host memory, that a task writes to. */
struct block {
    struct extent where;  /* its size is 0 if the block is unused, as for an inline output */
    uint64_t number;      /* counted from 1 in the order of allocation; 0 if it is not allocated */
    uint64_t tag;         /* what it holds while the work is running */
    bool lacks_host_room; /* it belongs in host memory, but the worker has refused that */
};

struct launch {
    struct list entry; /* in the executor's `uncalled_launches` */
    uint64_t id, lane;
    const struct plan *plan;
    const struct graph *graph;
    uint64_t first_buffer_id; /* of that graph */
    VEC(struct msg_operand) operands;
    /* These five are as in `run`. */
    bool moves_inputs;
    uint64_t attempt, depth, priority, role;
    uint64_t submitter;    /* the client that has defined its function */
    uint64_t handle_input; /* the actor whose handle is its input, or 0 */
    struct free_range reservation;

    enum outcome outcome;          /* OUTCOME_DONE for as long as nothing has gone wrong */
    treadle_status failure_status; /* if it has failed, and this is not just TREADLE_FAILED */
    bool is_in_place;              /* the block of the first output is the first input */
    bool has_moved_inputs;         /* it has reported `inputs_moved` */
    bool has_outside_memory;       /* it holds the `outside_bytes` of its plan */
    bool has_staged_outputs;       /* in the heap, and has given up its memory outside the pool */
    bool has_trimmed;      /* after the pool refused the block that it is asking for again */
    uint64_t copied_size;  /* of the inputs that the task copies to its scratch memory */
    uint64_t wanted_bytes; /* as in `finished` */
    struct block blocks[BLOCK_COUNT];
    uint32_t next_block;      /* the index from which allocation goes on after a wait */
    uint64_t allocated_count; /* of the blocks */
};

struct lane {
    uint64_t launch_count; /* ever received */
    uint64_t free_at;      /* when the last work in it ends */
};

/* What the function that is being called waits for. */
enum awaited_memory {
    AWAITS_NOTHING,
    AWAITS_LEASE,       /* a `lease` for the executor, after `need_lease` */
    AWAITS_RESERVATION, /* a `lease` that is the launch's reservation, after `inputs_moved` */
    AWAITS_HOST_BLOCK,  /* a `host_block`, after `need_host_block` */
    AWAITS_OTHERS,      /* its subtasks or its group: see task_roles.c */
};

/* The object that an executor holds. */
struct hosted_actor {
    const struct launch *constructor; /* NULL if there is none */
    uint64_t call_count;              /* that have started */
    bool is_exhausted;                /* it is a generator, and has had a call past its end */
};

struct task_executor {
    struct list entry; /* in the machine's `task_executors`, or `dead_task_executors` */
    struct machine *machine;
    struct world *world;
    uint64_t id;
    const struct process_setup *process;
    struct claims *claims;
    bool is_ready; /* it reads messages, and has a context on the device unless it is CPU-only */
    bool is_retiring, is_dead;
    bool is_blocked; /* by work on the CPU */

    struct bytes control; /* messages from the worker that have yet to be handled */
    struct bytes reports; /* messages on their way to the worker */

    struct map mapped_slabs; /* a set of ids */
    struct free_range lease;
    enum awaited_memory awaited;
    struct library_memory library_memory;
    struct block retained; /* which the worker knows by its tag; its size is 0 if there is none */
    size_t due_trim_count; /* `trim` messages that it answers as soon as no function is running */

    struct map launches;            /* by id: all that the executor has ever received */
    struct launch *incoming_launch; /* has some of its operands, but not yet its `run` */
    struct list uncalled_launches;
    struct launch *current_launch; /* whose function is being called */
    uint64_t unfinished_count;     /* launches that have been called, and not reported finished */
    struct lane lanes[LANE_COUNT];

    struct hosted_actor actor;
    struct program_client *client; /* that its tasks share, once one has had subtasks */
    uint64_t collective_attempt;   /* the rank that waits for its peers, or 0 */
};

/* Whether the executor sees a GPU. */
bool task_process_has_gpu(const struct task_executor *executor);

/* The time that a message takes between an executor and its worker, through shared memory. */
uint64_t task_process_draw_delay(struct world *world);

/* Returns the buffer to which the caller must add a report, and sees that it will be delivered. */
struct bytes *task_process_begin_report(struct task_executor *executor);

#define REPORT(executor, ...) must(ENCODE(task_process_begin_report(executor), __VA_ARGS__))

/* Has the launch let go of its memory outside the pool, if it has any. */
void task_process_release_outside(struct task_executor *executor, struct launch *launch);

/* Gives back the libraries' caches, and the rest of the lease. */
void task_process_trim(struct task_executor *executor);

/* Gives back the rest of the lease, if there is any. */
void task_process_end_lease(struct task_executor *executor);

/* Ends the process, unless it is dead already. The GPU gets back all that the process holds. */
void task_process_exit(struct task_executor *executor);

/* Returns the range of a slab, which may be HOST_SLAB. The executor must have mapped it. */
struct extent task_process_extent(const struct task_executor *executor, uint64_t slab,
                                  uint64_t offset, uint64_t size);

/* Returns where a launch's input lies. The size is 0 if the input is inline. */
struct extent task_process_input(const struct task_executor *executor, const struct launch *launch,
                                 size_t index);
