/* Drives the scheduler's core: turns links and time into events, and carries out its actions. */
#pragma once

#include "common/daemon.h"
#include "common/map.h"
#include "proto/link.h"
#include "scheduler/core/core.h"

struct server {
    struct node *node;
    struct scheduler *core;
    struct msg_welcome cluster; /* what every newcomer is told of the cluster */
    struct map connections;     /* by peer id */
    struct list to_flush, relays;
    uint64_t last_id;
    uv_timer_t timer;
    uint64_t deadline;
    struct trimmer trimmer;
    bool has_news; /* for the core, since its last turn */
};

/* `cluster` is copied, but not what it points to. The server must last until its loop closes. */
void server_init(struct server *server, struct node *node, const struct msg_welcome *cluster);

void server_accept(struct server *server, uv_stream_t *listener);

/* Ends the core's turn, and sends what it has to say. Call it every turn of the loop. */
void server_flush(struct server *server);

/* Closes every link, and frees everything. */
void server_stop(struct server *server);
