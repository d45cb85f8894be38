/*
 * The simulator's own account of actors, groups and subtasks, and the promises that it holds the
 * cores to. Each function fails the simulation if one is broken.
 */
#pragma once

#include "common/base/map.h"
#include "proto/codec/message.h"

struct graph;
struct launch;
struct machine;
struct plan;
struct task_executor;
struct world;

/* Each of these maps ids to numbers. */
struct program_ledger {
    struct map actors_by_alias; /* by the id of an attached handle */
    struct map started_calls;
    struct map last_calls;     /* the latest to start, of each caller of each actor */
    struct map used_instances; /* by life: how many of its objects have had a call */
    struct map met_attempts;   /* the ranks whose workers have sent `meet` */
    struct map ranks_done;     /* by run: how many ranks' functions have succeeded */
    struct map result_runs;    /* by rank: the run whose result its worker has last reported */
    struct map seen_runs;      /* by group: the run of the first result that its client has seen */
    struct map orphaned_at;    /* by the first id of a task's subtasks: when that task died */
};

void program_ledger_free(struct program_ledger *ledger);

/* ---- From a client ---- */

void program_checks_on_attached(struct world *world, uint64_t alias, uint64_t actor);

/* A future has become ready or, if `failed` is not NULL, has failed. */
void program_checks_on_outcome(struct world *world, const struct graph *graph,
                               const struct plan *plan, uint64_t id,
                               const struct msg_failed *failed);

/* A task has died while it was waiting for the subtasks whose ids begin at `first_id`. */
void program_checks_on_orphaned(struct world *world, uint64_t first_id);

/* ---- From a worker ---- */

/* Looks at a message to the scheduler. */
void program_checks_on_report(struct world *world, const struct message *message);

/* The function of any launch is being called, and has succeeded. */
void program_checks_on_start(struct task_executor *executor, const struct launch *launch);
void program_checks_on_success(struct world *world, const struct launch *launch);
