/* What the models count and measure during one simulation. Times are in nanoseconds. */
#pragma once

#include <stdint.h>

struct summary {
    uint64_t steps; /* events that the simulator has handled */

    /* Tasks. */
    uint64_t tasks_run;    /* successful launches, apart from those of commands */
    uint64_t tasks_failed; /* launches whose functions have failed */
    uint64_t repeats;      /* successes of tasks that had succeeded before */
    uint64_t starvations;  /* launches that were abandoned because the pool had no room */
    uint64_t inputs_moved; /* launches that let the worker spill inputs which they had copied */
    uint64_t retentions;   /* of scratch memory, as an executor's state */
    uint64_t stray_pieces; /* pieces of commands' output that came again, or after a gap */

    /* Programs. */
    uint64_t calls;          /* of actors, that have started */
    uint64_t suspensions;    /* those of them that have gone on in the background */
    uint64_t actor_restarts; /* objects that have had calls, after their actor's first */
    uint64_t waits;          /* of tasks for their subtasks */
    uint64_t orphanings;     /* tasks that have died in such a wait */
    uint64_t ranks;          /* that have started */

    /* Hosts. */
    uint64_t cpu_tasks;    /* that have started on GPU workers */
    uint64_t full_hosts;   /* how often a task that asks for cores has taken the last one */
    uint64_t judged_waits; /* how often progress_checks.c has looked at a task that waits */

    /* A GPU worker's memory outside its pool. */
    uint64_t out_of_memory_runs; /* launches that found no room there */
    uint64_t failed_starts;      /* executors that found no room for their contexts */
    uint64_t trims;              /* that executors were asked for */
    uint64_t gpus_lent;          /* to commands, counting each member of a gang */
    uint64_t host_blocks;        /* outputs that were made in host memory */

    /* Data. */
    uint64_t moved_bytes;   /* from worker to worker */
    uint64_t spilled_bytes; /* out of workers' pools */
    uint64_t peak_bytes;    /* the sum of each worker's greatest use of memory */
    uint64_t most_served;   /* the most transfers that one worker was asked for */

    /* Faults and recovery. */
    uint64_t faults;         /* of workers, and of the journal's disk */
    uint64_t lost_workers;   /* that have left abruptly, for any reason */
    uint64_t killed_workers; /* those of them that tasks have brought down */
    uint64_t restarts;       /* of the scheduler */
    uint64_t snapshots;      /* that were written to the journal */

    /* Virtual time. */
    uint64_t makespan;            /* from the start until the last task succeeded */
    uint64_t first_client_done;   /* from the start until the first graph's last outcome */
    uint64_t delayed_client_wait; /* from a delayed client's start until its last outcome */

    /* The scheduler's real CPU time, if the scenario is timed. No other figure varies by run. */
    uint64_t scheduler_time;
};
