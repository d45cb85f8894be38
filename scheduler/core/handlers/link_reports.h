/*
 * What peers have reported of the links that they have dialled. It is only shown to users, and has
 * no bearing on scheduling.
 */
#pragma once

#include "proto/codec/message.h"

struct peer;
struct scheduler;

struct link_report {
    uint64_t to; /* the id of the other end: a worker, or 0 for the scheduler */
    char transport[16], detail[256];
    bool is_slow;
};

/* Handles the `linked` message, which replaces any earlier report of a link between the two. */
void link_reports_on_linked(struct scheduler *scheduler, struct peer *peer,
                            const struct msg_linked *linked);

/* Frees the reports of all links from and to a peer that is leaving. */
void link_reports_on_peer_left(struct scheduler *scheduler, struct peer *peer);
