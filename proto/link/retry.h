/* When a link or a fetch that has failed is tried again. */
#pragma once

#include "common/base/error.h"

static inline bool is_transient(const struct error *cause)
{
    return cause->status == TREADLE_UNREACHABLE;
}

/*
 * Trying must go on for longer than the scheduler takes to give a worker up, so that a holder's
 * death is the scheduler's to report.
 */
static inline uint64_t retry_timeout_to_outlast(uint64_t detection)
{
    return max_u64(10 * SECOND, time_after(detection, 2 * SECOND));
}

/* One buffer's run of failed transfers. A zeroed one has had none. */
struct retry_state {
    uint64_t first_failure, last_retry, delay;
    uint64_t timeout; /* the owner's to set, if the least is not enough */
};

/*
 * Notes a failure, and returns when to ask the scheduler where the buffer is now, or NEVER. A try
 * that outlasted our timeout had got through, so a new run starts.
 */
static inline uint64_t retry_time(struct retry_state *retries, uint64_t now,
                                  const struct error *cause)
{
    uint64_t timeout = max_u64(retries->timeout, retry_timeout_to_outlast(0));
    if (retries->delay == 0 || now > time_after(retries->last_retry, timeout))
        *retries = (struct retry_state){now, now, MILLISECOND, timeout};
    if (!is_transient(cause) || now - retries->first_failure > timeout)
        return NEVER;
    retries->delay = min_u64(2 * retries->delay, 500 * MILLISECOND);
    return retries->last_retry = now + retries->delay;
}
