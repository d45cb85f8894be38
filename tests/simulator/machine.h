/*
 * A simulated worker: a real core, and the state of the models around it. A machine that has gone
 * stays in memory until the simulation ends, when sim_peer_finish() frees it.
 */
#pragma once

#include "common/base/list.h"
#include "common/base/map.h"
#include "common/base/vec.h"
#include "tests/simulator/contents.h"
#include "tests/simulator/gpu.h"
#include "tests/simulator/running.h"
#include "tests/simulator/sim_peer.h"
#include "worker/core/core.h"

struct shell_executor;
struct world;

/* In place of an executor's id. */
enum {
    ALL_EXECUTORS = 0
};

struct machine {
    struct sim_peer peer;
    size_t index;  /* among the scenario's workers; a replacement has the same index and name */
    char name[16]; /* "w" and the index */
    const struct host_plan *host; /* NULL if the scenario has no hosts */
    const char *model;            /* of its device */
    bool is_gpu, is_paused, is_draining;
    bool is_unaccounted; /* it may be running tasks that a restarted scheduler knows nothing of */
    bool has_had_residents; /* actors or parents, which keep their memory even beside a command */
    uint64_t command_ended_at; /* when one last did, or 0 */
    struct worker_core *core;
    uint64_t turn_at; /* when the core's next turn ends, or NEVER */

    struct gpu gpu;
    struct map out_of_memory_counts; /* by plan, which memory_checks.c keeps */
    struct contents contents;
    struct map slabs;      /* by id: a pointer to the slab's size */
    uint64_t pool_bytes;   /* the total size of the slabs */
    uint64_t task_limit;   /* which that total may not exceed */
    uint64_t memory_limit; /* beyond which the worker spills */
    uint64_t served;       /* how many transfers the worker has been asked for */

    struct list task_executors, dead_task_executors;
    VEC(struct shell_executor *) shell_executors; /* with those that have died */
    struct map processes;             /* by the executor's id: a `struct process_setup` */
    VEC(struct running_task) running; /* which running.c keeps */
};

/* Starts a worker, which joins the world. */
void machine_start(struct world *world, size_t index);

/*
 * Has the worker leave, and kills its executors. A few seconds later another worker starts under
 * the same name, so that the tasks which ask for that name can end.
 */
void machine_replace(struct machine *machine, enum departure departure);

/* Returns the machine, gone or not, whose worker has joined with that `device_id`. */
struct machine *machine_with_device(const struct world *world, const char *device_id);

/* Has the worker ask to be drained, as it does on SIGTERM. */
void machine_drain(struct machine *machine);

/* Has the worker report that it can take no tasks for now, or that it can again. */
void machine_pause(struct machine *machine, bool is_paused);

/*
 * Gives the core an event, with the present time, and sees that a turn ends soon afterwards. The
 * simulation fails if the core refuses the event.
 */
void machine_notify(struct machine *machine, struct worker_event event);

/* Gives the core an executor's reports, if it has any, and empties `reports`. */
void machine_deliver_reports(struct machine *machine, uint64_t executor_id, struct bytes *reports);

/* Traces the messages that the core has for one executor. */
void machine_trace_outboxes(const struct machine *machine,
                            const struct executor_outboxes *outboxes);

/* ---- Memory. The simulation fails if `where` lies outside the memory that the worker has. ---- */

/* Records that `where` holds the bytes that `tag` stands for, or nothing of use if `tag` is 0. */
void machine_write(struct machine *machine, struct extent where, uint64_t tag);

/* Fails the simulation unless `where` has that tag. `who` names the reader in the message. */
void machine_check(const struct machine *machine, struct extent where, uint64_t tag,
                   const char *who);

/* Returns a new tag for bytes that are still being written. It differs from every other tag. */
uint64_t machine_make_unfinished_tag(struct world *world);
