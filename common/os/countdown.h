/*
 * A timeout that does not count the time for which the process is suspended, as by Ctrl-Z or a
 * debugger.
 *
 * No system clock stops with the process. So the owner checks the countdown at least once in every
 * COUNTDOWN_INTERVAL, and a much longer gap between two checks is taken to be a suspension.
 */
#pragma once

#include "common/base/base.h"

#define COUNTDOWN_INTERVAL (250 * MILLISECOND)

/* To start a countdown, set `deadline`, and set `checked_at` to the current time. */
struct countdown {
    uint64_t deadline; /* may be NEVER; each suspension moves it later */
    uint64_t checked_at;
};

/*
 * Estimates how long the process was suspended, given that it should have run again within one
 * interval after `then`. A gap of up to three intervals counts as ordinary delay, and gives 0.
 */
static inline uint64_t countdown_suspension_between(uint64_t then, uint64_t now)
{
    return now > then + 3 * COUNTDOWN_INTERVAL ? now - then - COUNTDOWN_INTERVAL : 0;
}

/*
 * Moves the deadline by any suspension since the last check, and returns whether the deadline has
 * passed. A countdown that has expired stays expired.
 */
static inline bool countdown_check_expired(struct countdown *countdown, uint64_t now)
{
    if (countdown->checked_at < countdown->deadline) {
        uint64_t suspension = countdown_suspension_between(countdown->checked_at, now);
        countdown->deadline = time_after(countdown->deadline, suspension);
    }
    countdown->checked_at = now;
    return now >= countdown->deadline;
}

/* Returns the time by which the owner must check the countdown again. */
static inline uint64_t countdown_next_check(const struct countdown *countdown)
{
    if (countdown->deadline == NEVER)
        return NEVER;
    return min_u64(countdown->deadline, countdown->checked_at + COUNTDOWN_INTERVAL);
}
