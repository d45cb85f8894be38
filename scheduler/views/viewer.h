/*
 * A *view* describes the scheduler for the dashboard or for Prometheus, and a viewer is what every
 * view is made from. Views are made on the loop's thread, between the core's events. None changes
 * what the core decides, and none takes longer for a larger graph.
 *
 * A function that returns a json_t gives the caller a new reference. In JSON, a duration is in
 * microseconds, and a date is in microseconds since 1970.
 */
#pragma once

#include "common/base/base.h"

/* The core, and the few facts that only its driver knows. */
struct viewer {
    struct scheduler *scheduler;
    uint64_t now; /* on the clock of the core's events */

    /* Returns how long ago the last frame came from a peer that the core knows. */
    uint64_t (*peer_silence)(const struct viewer *viewer, uint64_t peer);
    uint64_t heartbeat_timeout;
};
