/*
 * A time limit that stands still while the process is suspended, as by Ctrl-Z or a debugger. No
 * clock does that, so its owner looks at it often, and a long gap is taken for a suspension.
 */
#pragma once

#include "common/base/base.h"

#define COUNTDOWN_INTERVAL (250 * MILLISECOND)

struct countdown {
    uint64_t deadline; /* which a suspension moves */
    uint64_t checked_at;
};

/* How long the process was suspended, if it should have run again within an interval of `then`. */
static inline uint64_t suspension_between(uint64_t then, uint64_t now)
{
    return now > then + 3 * COUNTDOWN_INTERVAL ? now - then - COUNTDOWN_INTERVAL : 0;
}

static inline bool countdown_has_ended(struct countdown *countdown, uint64_t now)
{
    if (countdown->checked_at < countdown->deadline)
        countdown->deadline =
            time_after(countdown->deadline, suspension_between(countdown->checked_at, now));
    countdown->checked_at = now;
    return now >= countdown->deadline;
}

/* When countdown_has_ended() must be called next. */
static inline uint64_t countdown_next_check(const struct countdown *countdown)
{
    if (countdown->deadline == NEVER)
        return NEVER;
    return min_u64(countdown->deadline, countdown->checked_at + COUNTDOWN_INTERVAL);
}
