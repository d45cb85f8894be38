/* What a worker can spend an interval of its time on, as the timeline shows it. */
#pragma once

#include "common/base/base.h"

/* These numbers are sent, so they must not change. */
enum activity {
    /* An attempt, by how it ended */
    ACTIVITY_SUCCEEDED = 0,
    ACTIVITY_FAILED = 1,
    ACTIVITY_STOPPED = 2, /* cancelled, or lost with its worker */

    /* Moving a buffer */
    ACTIVITY_TRANSFER = 3,
    ACTIVITY_SPILL_TO_HOST = 4,
    ACTIVITY_SPILL_TO_DISK = 5,
    ACTIVITY_RELOAD = 6,

    ACTIVITY_COUNT
};

static inline bool is_attempt(enum activity activity)
{
    return activity <= ACTIVITY_STOPPED;
}

static inline const char *activity_name(enum activity activity)
{
    static const char *const names[ACTIVITY_COUNT] = {
        [ACTIVITY_SUCCEEDED] = "succeeded",
        [ACTIVITY_FAILED] = "failed",
        [ACTIVITY_STOPPED] = "stopped",
        [ACTIVITY_TRANSFER] = "transfer",
        [ACTIVITY_SPILL_TO_HOST] = "spill to host",
        [ACTIVITY_SPILL_TO_DISK] = "spill to disk",
        [ACTIVITY_RELOAD] = "reload",
    };
    return names[activity];
}
