/* When to try a failed link or fetch again: after which failures, how soon, and for how long. */
#pragma once

#include "common/base/error.h"

#define RETRY_FIRST_DELAY (2 * MILLISECOND)
#define RETRY_LONGEST_DELAY (500 * MILLISECOND)
#define RETRY_SHORTEST_TIMEOUT (10 * SECOND)
#define RETRY_TIMEOUT_MARGIN (2 * SECOND)

/* A series of failed transfers of one buffer. A zeroed struct has had no failure. */
struct retry_state {
    uint64_t timeout; /* the owner may set this, to try for longer than RETRY_SHORTEST_TIMEOUT */
    uint64_t first_failure;
    uint64_t last_retry; /* the time that retry_schedule() last returned */
    uint64_t delay;      /* before that retry; 0 if there has been no failure */
};

/* Whether a failure may pass by itself, so that another try is worth while. */
static inline bool is_transient(const struct error *cause)
{
    return cause->status == TREADLE_UNREACHABLE;
}

/*
 * Returns how long to keep trying, given how long the scheduler takes to declare a worker dead.
 * Trying must last longer, so that it is the scheduler that reports the death of a buffer's holder.
 */
static inline uint64_t retry_timeout_to_outlast(uint64_t detection_time)
{
    return max_u64(RETRY_SHORTEST_TIMEOUT, time_after(detection_time, RETRY_TIMEOUT_MARGIN));
}

/*
 * Notes that a try begins. It may have waited since it was due, for memory or for the scheduler's
 * answer. That time does not count as trying, and after a long wait a new series starts.
 */
static inline void retry_note_start(struct retry_state *retries, uint64_t now)
{
    if (retries->delay == 0 || now <= retries->last_retry)
        return;
    uint64_t waited = now - retries->last_retry;
    if (waited > retries->timeout)
        retries->delay = 0;
    retries->first_failure += waited;
    retries->last_retry = now;
}

/*
 * Records a failure. Returns the time at which to ask the scheduler where the buffer is now, or
 * NEVER to give up. The delay doubles with each failure of a series.
 */
static inline uint64_t retry_schedule(struct retry_state *retries, uint64_t now,
                                      const struct error *cause)
{
    uint64_t timeout = max_u64(retries->timeout, RETRY_SHORTEST_TIMEOUT);

    /* A try that ran for longer than the timeout had reached its peer, so a new series starts. */
    if (retries->delay == 0 || now > time_after(retries->last_retry, timeout))
        *retries = (struct retry_state){
            .timeout = timeout,
            .first_failure = now,
            .last_retry = now,
            .delay = RETRY_FIRST_DELAY / 2, /* it is doubled below */
        };
    if (!is_transient(cause) || now - retries->first_failure > timeout)
        return NEVER;

    retries->delay = min_u64(2 * retries->delay, RETRY_LONGEST_DELAY);
    retries->last_retry = now + retries->delay;
    return retries->last_retry;
}
