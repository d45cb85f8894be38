/*
 * Notices when a link's peer falls silent. Each end sends heartbeats, and closes a link on which
 * nothing has arrived for the node's `heartbeat_timeout`.
 */
#pragma once

#include "common/os/loop.h"
#include "proto/codec/message.h"

#define HEARTBEAT_SHORTEST_TIMEOUT (100 * MILLISECOND)

struct link;
struct node;

/* A node's timer, which serves all of its links. */
struct heartbeat_clock {
    uv_timer_t timer;
    uint64_t last_beat; /* the number of the last period in which heartbeats were sent */
};

/* A link's state. A zeroed one is ready for use. */
struct heartbeat {
    unsigned silent_ticks;   /* in a row, in which nothing arrived on the main wire */
    unsigned socket_answers; /* how many of those ticks brought something over the socket */

    /* For a held link, the signs of life from the peer's kernel */
    uint32_t segments_received; /* at the last tick */
    unsigned host_silent_ticks;
    bool host_is_silent;
};

/* The clock must last until the loop is closed. */
void heartbeat_clock_init(struct heartbeat_clock *clock, struct loop *loop);

/*
 * Starts the node's clock, unless it is running or there is no timeout. Call it whenever a link has
 * authenticated, since the clock stops when the node has no links.
 */
void heartbeat_start(struct node *node);

/* Changes the node's timeout, which may be NEVER. A change stops the clock until the next start. */
void heartbeat_set_timeout(struct node *node, uint64_t timeout);

/* Starts counting the link's silence from now. */
void heartbeat_reset(struct link *link);

void heartbeat_receive(struct link *link, const struct msg_heartbeat *message);

/* Has a dialer's kernel send signs of life on a held link, even while the process is suspended. */
void heartbeat_enable_keepalive(struct link *link);

/* Whether the host at the other end of a held link has stopped answering. */
static inline bool heartbeat_host_is_silent(const struct heartbeat *heartbeat)
{
    return heartbeat->host_is_silent;
}
