/* What a worker can spend a stretch of time on. */
#pragma once

#include "common/base/base.h"

/* These numbers are sent. */
enum activity {
    ACTIVITY_SUCCEEDED = 0, /* the first three are attempts */
    ACTIVITY_FAILED = 1,
    ACTIVITY_STOPPED = 2, /* cancelled, or lost with its worker */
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
        "succeeded", "failed", "stopped", "transfer", "spill to host", "spill to disk", "reload"};
    return names[activity];
}
