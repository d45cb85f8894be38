/*
 * A peer is a client or a worker. This is what the two have in common: an id, an outbox, and a
 * connection that may come and go. handlers/membership.h adds and removes peers.
 */
#pragma once

#include "common/base/list.h"
#include "common/base/map.h"
#include "common/base/must.h"
#include "common/config/settings.h"
#include "proto/codec/message.h"
#include "scheduler/core/model/scheduler.h"

struct peer {
    uint64_t id;
    enum program role;
    char *name;
    bool has_session; /* false for a job's client, and for one that lingers */
    bool has_left;    /* a client's record lasts until its tasks have been cleared away */

    struct bytes outbox;
    struct list outbox_entry; /* in peers->senders, while the outbox is due to be sent */

    struct list away_entry;          /* in peers->away, while the peer is disconnected */
    uint64_t away_since, away_until; /* it is removed if it has not come back by then */

    uint64_t batch;               /* the number of its last batch of messages */
    struct list unrecorded_entry; /* in journal_log->senders, until an entry has that number */

    struct rejoin *rejoin; /* during a recovery, if the previous scheduler knew the peer */
    struct map links; /* a link_report for each link that it has dialled, by the other end's id */
};

struct peer_table {
    struct map by_id;    /* all that have not left */
    struct list senders; /* those that have messages waiting in their outbox */
    struct list away;
};

struct peer_table *peer_table_create(void);

/* Every peer must have been removed. */
void peer_table_destroy(struct peer_table *peers);

/* Fills in a peer and enters it in the table. The id must be free. */
void peer_init(struct scheduler *scheduler, struct peer *peer, uint64_t id, enum program role,
               const char *name);

/* Takes a peer out of the table. Messages to it are discarded from then on. */
void peer_unlist(struct scheduler *scheduler, struct peer *peer);

/* Leaves a peer in the table with no session, so that messages to it are discarded. */
void peer_drop_session(struct peer *peer);

/* Frees what an unlisted peer holds, but not the struct itself. */
void peer_free(struct peer *peer);

/* Returns NULL if there is no such peer, or if it has left. */
static inline struct peer *peer_by_id(const struct scheduler *scheduler, uint64_t id)
{
    return map_get(&scheduler->peers->by_id, id);
}

static inline bool peer_is_away(const struct peer *peer)
{
    return !list_is_empty(&peer->away_entry);
}

/* Starts the peer's grace period, unless it is disconnected already. */
void peer_disconnect(struct scheduler *scheduler, struct peer *peer);

/*
 * Returns the peer's outbox, for the caller to append messages to, and marks it as due to be sent.
 * The messages are never sent if the peer has no session, or while the journal is being replayed.
 */
struct bytes *peer_outbox(struct scheduler *scheduler, struct peer *peer);

/* Appends one message to a peer's outbox: SEND(scheduler, peer, revoke, .attempt = 7) */
#define SEND(scheduler, peer, ...) must(ENCODE(peer_outbox(scheduler, peer), __VA_ARGS__))
