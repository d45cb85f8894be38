/*
 * The pause between two polls of the scheduler. It is short at first and grows with the time that
 * has been waited, so a quick job is seen to end at once and a long job costs few requests.
 */
#pragma once

#include "common/base/base.h"

#include <time.h>
#include <uv.h>

#define POLL_DELAY_SHORTEST (2 * MILLISECOND)
#define POLL_DELAY_LONGEST (200 * MILLISECOND)

/* The next pause of a wait that began at `started_at`, a time from uv_hrtime(). */
static inline uint64_t poll_delay_next(uint64_t started_at)
{
    uint64_t two_percent = (uv_hrtime() - started_at) / 50; /* so the end is seen only 2% late */
    return min_u64(max_u64(two_percent, POLL_DELAY_SHORTEST), POLL_DELAY_LONGEST);
}

/* Sleeps for the next pause, or until a signal is handled. */
static inline void poll_delay_sleep(uint64_t started_at)
{
    nanosleep(&(struct timespec){.tv_nsec = (long)poll_delay_next(started_at)}, NULL);
}
