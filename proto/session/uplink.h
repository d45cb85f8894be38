/*
 * A client's or a worker's session with the scheduler. It finds the scheduler by the cluster file,
 * starts UCX with the cluster's settings, and dials again whenever the link drops.
 */
#pragma once

#include "common/os/countdown.h"
#include "proto/link/link.h"
#include "proto/session/session.h"

struct uplink;

struct uplink_events {
    /* A link is up: the first, or a later one. */
    void (*up)(struct uplink *uplink, const struct link *link);
    bool (*messages)(struct uplink *uplink, struct span messages, struct error *err);
    /* The session is over. TREADLE_LOST means that the scheduler has forgotten us, or stopped. */
    void (*ended)(struct uplink *uplink, const struct error *cause);
    /* Before `up`: the scheduler has carried on from its journal, and what it had said last may be
     * lost. */
    void (*restarted)(struct uplink *uplink);
};

struct uplink {
    struct node *node;
    const struct uplink_events *events;
    struct session session;
    struct link *link;
    struct link *held; /* a client's last that the scheduler welcomed, up or down; or NULL */
    struct route route;
    uv_timer_t timer;
    struct countdown trying, this_try;
    uint64_t warn_at, backoff;
    uint64_t incarnation; /* the scheduler's, or 0 if it has no journal */
    bool has_ended;
};

/* No event comes before this returns. The uplink must last until its loop is closed. */
void uplink_start(struct uplink *uplink, struct node *node, const struct uplink_events *events);

/* Sends the messages in `outbox` and leaves it empty. Call it every turn. */
void uplink_flush(struct uplink *uplink, struct bytes *outbox);

/* Ends the session from this side. `ended` comes before this returns, unless it has already. */
void uplink_end(struct uplink *uplink, const struct error *cause);

/* No more events will come. The link itself closes with the node's others. */
void uplink_stop(struct uplink *uplink);

void uplink_free(struct uplink *uplink);
