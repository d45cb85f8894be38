/*
 * A stall is a time in which something waits for room in the pool, and nothing frees any. This
 * module keeps two clocks for it: when the waiters time out, and when they should look again.
 *
 * All waiters share one timeout. So when one is refused, those behind it, and those that come soon
 * afterwards, do not each wait all over again.
 */
#pragma once

#include "common/base/base.h"

/* After a refusal, a stall goes on for this long even if nothing is waiting. */
#define STALL_LINGER_TIME SECOND

struct stall {
    uint64_t since;        /* when it began, or NEVER if there is none */
    uint64_t last_refusal; /* when a waiter last timed out */
    uint64_t retry_at;     /* when parked attempts should ask for room again, or NEVER */
    bool had_waiters;      /* something was waiting for room when the last turn ended */
};

static inline void stall_init(struct stall *stall)
{
    *stall = (struct stall){.since = NEVER, .retry_at = NEVER};
}

/* ---- Looking again ---- */

/* Makes parked attempts ask again in the first turn that ends at `time` or later. */
static inline void stall_retry_at(struct stall *stall, uint64_t time)
{
    stall->retry_at = min_u64(stall->retry_at, time);
}

/* Makes parked attempts ask again at once. Their timeout goes on running. */
static inline void stall_retry_now(struct stall *stall)
{
    stall->retry_at = 0;
}

/* Call it when the parked attempts have been queued again. */
static inline void stall_note_retry(struct stall *stall)
{
    stall->retry_at = NEVER;
}

/* ---- Timing out ---- */

/* Begins a stall, unless one is going on. Returns the time at which it began. */
static inline uint64_t stall_begin(struct stall *stall, uint64_t now)
{
    stall->since = min_u64(stall->since, now);
    return stall->since;
}

/* Ends any stall, because a buffer has been freed or an admitted attempt has ended. */
static inline void stall_note_progress(struct stall *stall)
{
    stall->since = NEVER;
    stall_retry_now(stall);
}

static inline void stall_note_refusal(struct stall *stall, uint64_t now)
{
    stall->last_refusal = now;
}

/* Call it in each turn, once all waiters have looked for room. */
static inline void stall_note_waiters(struct stall *stall, bool has_waiters)
{
    stall->had_waiters = has_waiters;
}

/* Ends a stall whose waiters have all gone. Call it before a turn's first search for room. */
static inline void stall_expire(struct stall *stall, uint64_t now)
{
    if (!stall->had_waiters && now > stall->last_refusal + STALL_LINGER_TIME)
        stall->since = NEVER;
}
