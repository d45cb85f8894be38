/* Drives the scheduler's core: turns links and time into events, and carries out its actions. */
#pragma once

#include "common/base/map.h"
#include "common/daemon/heap_trimmer.h"
#include "proto/link/link.h"
#include "scheduler/driver/journal_writer.h"

struct server {
    struct node *node;
    struct scheduler *core;
    struct msg_welcome cluster; /* what every newcomer is told of the cluster */
    struct map connections;     /* by peer id */
    struct list to_flush, relays;
    uint64_t last_id;
    struct scribe scribe; /* its core is NULL if there is no journal */
    struct scheduler_identity identity;
    bool has_returned[PEER_ID_MARGIN];
    bool is_serving;
    uv_timer_t timer;
    uint64_t deadline;
    struct heap_trimmer trimmer;
    bool has_news; /* for the core, since its last turn */
};

/*
 * Carries on from the journal, which may change the node's epoch. The server must be stopped even
 * if this fails, and last until its loop closes.
 */
bool server_open(struct server *server, struct node *node, struct error *err);

/* `cluster` is copied, but not what it points to. */
void server_start(struct server *server, const struct msg_welcome *cluster);

void server_accept(struct server *server, uv_stream_t *listener);

/* How long ago a peer that the core knows of was last heard from. */
uint64_t server_silence_of(const struct server *server, uint64_t peer);

/* Ends the core's turn, and sends what it has to say. Call it every turn of the loop. */
void server_flush(struct server *server);

/* Closes every link, and frees everything. */
void server_stop(struct server *server);
