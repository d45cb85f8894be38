/* When a link or a fetch that has failed is tried again. */
#pragma once

#include "common/error.h"

static inline bool is_transient(const struct error *cause)
{
    return cause->status == TREADLE_UNREACHABLE;
}

/* One buffer's run of failed transfers. A zeroed one has had none. */
struct retries {
    uint64_t first_failure, last_retry, delay;
};

/*
 * Notes a failure, and returns when to ask the scheduler where the buffer is now, or NEVER. Trying
 * goes on for longer than a worker's default grace period, so that a holder's death is the
 * scheduler's to report. A try that lasted that long had got through, so a new run starts.
 */
static inline uint64_t retry_time(struct retries *retries, uint64_t now, const struct error *cause)
{
    const uint64_t patience = 10 * SECOND;
    if (retries->delay == 0 || now > retries->last_retry + patience)
        *retries = (struct retries){now, now, MILLISECOND};
    if (!is_transient(cause) || now - retries->first_failure > patience)
        return NEVER;
    retries->delay = min_u64(2 * retries->delay, 500 * MILLISECOND);
    return retries->last_retry = now + retries->delay;
}
