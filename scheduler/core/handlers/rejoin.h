/*
 * Collects what the peers of the previous scheduler say as they come back after a restart.
 * journal/recovery.h acts on it once all are back.
 *
 * Each peer first sends again whatever the journal had not acknowledged. A client then sends
 * `caught_up`. A worker sends `rejoin`, its `join`, lists of what it has and runs, and `caught_up`.
 */
#pragma once

#include "proto/codec/message.h"

struct peer;
struct scheduler;

struct held_buffer {
    uint64_t id;
    uint64_t pool_bytes; /* 0 if it is inline */
};

/* One peer's progress, and what it has sent. */
struct rejoin {
    enum rejoin_state {
        REJOIN_REPEATING, /* it is sending again what it had sent to the previous scheduler */
        REJOIN_LISTING,
        REJOIN_CAUGHT_UP,
    } state;

    /* Of a client: a worker has mentioned one of its ids that the journal does not have */
    bool has_unrecorded_work;

    /* Of a worker */
    VEC(struct held_buffer) held_buffers;
    VEC(uint64_t) awaited_buffers, known_functions;
    struct bytes later_messages; /* all that it has sent since it caught up */
};

/* A `printed`, `output`, `ended` or `running_attempt` about an earlier scheduler's attempt. */
struct deferred_report {
    uint64_t attempt, worker;
    uint64_t order; /* of arrival */
    enum message_type type;
    struct bytes message;
};

struct rejoins {
    uint64_t began_at;
    VEC(struct deferred_report) reports;
};

/* Creates scheduler->rejoins, and starts to wait for every peer that has a session. */
void rejoin_begin(struct scheduler *scheduler);

/* Frees scheduler->rejoins, if there is one, and the `rejoin` of every peer. */
void rejoin_end(struct scheduler *scheduler);

/*
 * Waits also for a peer that the previous scheduler knew, but its journal did not. If the recovery
 * is over, this notes that the peer has missed it.
 */
void rejoin_expect(const struct scheduler *scheduler, struct peer *peer);

/* Notes which clients have not caught up, as the recovery goes on without them. */
void rejoin_note_late_clients(const struct scheduler *scheduler);

/* Frees a peer's `rejoin`, if it has one. */
void rejoin_forget(struct peer *peer);

/*
 * Returns the previous scheduler's worker of that name while a recovery lasts, or else NULL. The
 * worker need not have joined.
 */
struct worker *rejoin_find_worker(const struct scheduler *scheduler, const char *name);

/*
 * Keeps or drops a message from a peer that has a `rejoin`. Returns false if the message is to be
 * handled as usual.
 */
bool rejoin_intercept(struct scheduler *scheduler, struct peer *peer,
                      const struct message *message);

/* When the recovery is to go ahead. That is 0 once every peer has caught up. */
uint64_t rejoin_deadline(const struct scheduler *scheduler);
