/*
 * Checks the scheduler's policy by the simulator's own account of the tasks of loads: none starves,
 * and none waits beside what it could use.
 */
#pragma once

#include "tests/simulator/scenario.h"

struct world;

/* A task that has been submitted, and whose client has not heard that it has ended. */
struct open_task {
    const struct graph *graph;
    const struct plan *plan;
    uint64_t waiting_since;   /* when it was submitted, or was last seen to be running */
    uint64_t startable_since; /* since when it has had no reason to wait; or NEVER */
    bool was_assigned;        /* it may then be queued on a GPU's stream, and past recalling */
};

/* Notes that a task has been submitted. No other task of its plan may be open. */
void progress_checks_open(struct world *world, const struct graph *graph, const struct plan *plan);

/* Notes the tasks that the scheduler's messages to a worker assign to it. */
void progress_checks_on_sent_to_worker(struct world *world, struct span messages);

/* Notes that the plan's open task has ended. */
void progress_checks_close(struct world *world, const struct plan *plan);
