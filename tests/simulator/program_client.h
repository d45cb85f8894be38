/* The model of a client that runs programs: a user's own, or the one that an executor keeps. */
#pragma once

#include "tests/simulator/sim_peer.h"

struct graph;
struct program_client;

/* What a task tells its client, as the executor's runtime does. */
struct nesting_request {
    const struct graph *graph;   /* of the subtasks */
    uint64_t attempt, submitter; /* as in `nest` */
    uint64_t depth, priority;    /* of the task */
    uint64_t actor;              /* whose handle the task has as an input, or 0 */
    bool awaits_subtasks;
    bool is_call; /* its actor's life is the parent, and goes on after it */

    /* Called when the task may return, since the scheduler has had all that it has submitted. */
    void (*on_done)(void *context, bool has_failed);
    void *context;
};

/* Starts the client of a user's program, which submits the graph. */
void program_client_start(struct world *world, const struct graph *graph);

/*
 * Has an executor's client submit a task's subtasks, for one task at a time. This connects a new
 * client if `*kept` is NULL, or has lost its session.
 */
void program_client_nest(struct world *world, struct program_client **kept,
                         const struct nesting_request *request);

/* Ends such a client, with its executor. */
void program_client_leave(struct program_client *client, enum departure departure);
