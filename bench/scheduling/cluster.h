/*
 * The scheduler's real core, among simulated clients and workers that cost almost nothing.
 *
 * The workers end their attempts in the order of assignment, and the core ends a turn after each.
 * So it gets no help from batching, and whatever a turn costs is paid for every task. Time is
 * virtual, and there is no journal. Each call exits if the core refuses something.
 */
#pragma once

#include "common/base/must.h"
#include "proto/codec/message.h"

struct cluster;

/* Starts a scheduler that has the default limits, and no peers. */
struct cluster *cluster_create(void);
void cluster_destroy(struct cluster *cluster);

/* ---- Peers ---- */

/* Adds a worker, named "w0", "w1" and so on. Its address, and its host if NULL, are that name. */
void cluster_add_worker(struct cluster *cluster, struct msg_join join);

/* Returns the id of a new client. */
uint64_t cluster_add_client(struct cluster *cluster);

/* The client leaves, and the scheduler frees all that it had. */
void cluster_remove_client(struct cluster *cluster, uint64_t client);

/* ---- What clients send ---- */

/* Returns an id of the client that is higher than all before it. */
uint64_t cluster_take_id(struct cluster *cluster, uint64_t client);

/* Delivers one message, but does not end the turn. `body` is the struct that goes with `type`. */
void cluster_send(struct cluster *cluster, uint64_t peer, enum message_type type, const void *body);

/* Sends a piece of code and defines a function in it, whose id it returns. */
uint64_t cluster_define(struct cluster *cluster, uint64_t client, const char *name,
                        const char *code);

/*
 * Submits a task with one output, for the client that owns `submit.function`. The client releases
 * the output once it is ready. A task with `retries` fails that many times before it succeeds.
 */
void cluster_submit(struct cluster *cluster, struct msg_submit submit);

/* ---- Running ---- */

/* Ends turns and attempts, until no worker has an attempt left. */
void cluster_run(struct cluster *cluster);

/* How many attempts have succeeded. */
size_t cluster_success_count(const struct cluster *cluster);
