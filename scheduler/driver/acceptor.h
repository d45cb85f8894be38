/*
 * Accepts the links that clients and workers dial, and decides what each is for: a new session, a
 * session that the peer resumes, or a relay to a worker. It also chooses the ids of new peers.
 */
#pragma once

#include "scheduler/driver/connection.h"

/* All of it is private. */
struct acceptor {
    struct node *node;
    struct connection_table *connections;
    struct scheduler *core;
    struct msg_welcome cluster; /* the fields of `welcome` that describe the whole cluster */
    struct list relays;

    struct scheduler_identity identity;
    uint64_t last_id; /* the last that was given to a new peer */

    /* Which of the ids that the journal may lack have been claimed, from `last_peer` downwards */
    bool is_id_claimed[PEER_ID_MARGIN];
};

/* `node` and `connections` must outlive the acceptor. */
void acceptor_init(struct acceptor *acceptor, struct node *node,
                   struct connection_table *connections);

/*
 * Call it once the core has read its journal, and before acceptor_accept(). `cluster` is copied,
 * but what it points to must outlive the acceptor.
 */
void acceptor_start(struct acceptor *acceptor, const struct msg_welcome *cluster);

/* Takes the socket that waits at `listener`. The acceptor must outlive the link that it makes. */
void acceptor_accept(struct acceptor *acceptor, uv_stream_t *listener);

void acceptor_close_relays(struct acceptor *acceptor);
