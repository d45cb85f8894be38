/* The simulator's driver of the scheduler's core. A server outlives restarts of that core. */
#pragma once

#include "scheduler/core/core.h"

struct server;
struct world;

/* Starts the first scheduler. No peer may have joined the world yet. */
struct server *server_start(struct world *world);

/* Checks that the scheduler has no records left, and frees the server. */
void server_finish(struct server *server);

/*
 * Gives the core an event, with the present time, and sees that a turn ends soon afterwards.
 * Returns false if the core refuses the event because it has given the peer up (TREADLE_LOST). Any
 * other refusal fails the simulation.
 */
bool server_notify(struct server *server, struct scheduler_event event);

/* The number of the scheduler's present run. */
uint64_t server_incarnation(const struct server *server);

/* Crashes the scheduler, starts another from the journal, and has every peer reconnect. */
void server_restart(struct server *server);

/* Makes every write to the journal fail for `duration` from now, as a full disk would. */
void server_block_journal(struct server *server, uint64_t duration);

/*
 * Returns the real CPU time that a scheduler takes for all the events so far. The scenario must be
 * timed, and the simulation must have ended.
 */
uint64_t server_measure_time(const struct server *server);

/* Prints what each unfinished task is waiting for. */
void server_explain_tasks(const struct server *server);
