/*
 * Cluster-wide locks. A lock is a queue of clients' requests, and the first request holds it. A
 * request is granted by replying to it, and stands until its client releases it or leaves.
 */
#pragma once

#include "proto/codec/message.h"

struct client;
struct locks;
struct scheduler;

struct locks *locks_create(void);

/* Every client must have been removed. */
void locks_destroy(struct locks *locks);

/* Handles the `lock` message. */
bool locks_on_lock(struct scheduler *scheduler, struct client *client,
                   const struct msg_lock *message, struct error *err);

/* Adds a request that is known to be valid. The client must have no request with that id. */
void locks_add_request(struct scheduler *scheduler, struct client *client,
                       const struct msg_lock *message);

/* Withdraws the client's request with that id, if it has one. */
void locks_release(struct scheduler *scheduler, struct client *client, uint64_t id);

/* Withdraws all the requests of a client whose leaving has just been recorded. */
void locks_on_client_left(struct scheduler *scheduler, struct client *client);

/*
 * Grants the requests that have come to be first, as far as the journal allows. It runs at the end
 * of a turn.
 */
void locks_run(struct scheduler *scheduler);

/* Appends a `lock` record for every request, in each lock's order. */
void locks_write_snapshot(const struct scheduler *scheduler, struct bytes *out);
