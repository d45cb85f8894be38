/* Clients and workers coming and going. */
#pragma once

#include "proto/codec/message.h"

struct client;
struct membership;
struct peer;
struct scheduler;
struct worker;

struct membership *membership_create(void);

/* Every client that has left must have been cleared away. */
void membership_destroy(struct membership *membership);

/* Adds a peer that has a new session, or fails if it is refused. */
bool membership_on_arrived(struct scheduler *scheduler, const struct msg_arrived *arrival,
                           struct error *err);

/* Handles the `join` message, after which the worker may be given tasks. */
bool membership_on_join(struct scheduler *scheduler, struct worker *worker,
                        const struct msg_join *join, struct error *err);

/* Ends the grace period that peer_disconnect() has started. */
void membership_on_reconnected(struct scheduler *scheduler, struct peer *peer);

/*
 * Removes a peer for good. A worker is freed at once, and what it had is placed or made again. A
 * client is freed later, by membership_clear_away(). The caller must not use `peer` afterwards.
 */
void membership_remove(struct scheduler *scheduler, struct peer *peer);

/* Removes the other members of a root's family, as membership_remove() does before the root. */
void membership_remove_family_of(struct scheduler *scheduler, struct client *root);

/* Ends a client's session, but keeps the client: see handlers/departures.h. */
void membership_linger(struct scheduler *scheduler, struct client *client);

/* Cancels up to `budget` tasks of clients that have left, and frees each client after its last. */
void membership_clear_away(struct scheduler *scheduler, size_t budget);

bool membership_has_clients_to_clear(const struct scheduler *scheduler);

/* Takes the id of a peer whose session the driver is to end. Returns 0 if there is none. */
uint64_t membership_pop_ended_session(struct scheduler *scheduler);
