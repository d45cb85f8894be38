/*
 * The event loop: a libuv loop that also serves sources which must be polled, namely UCX and the
 * shared-memory rings.
 *
 * Each turn runs libuv's callbacks, polls those sources, and flushes the output that the turn has
 * produced. Shortly after activity, the loop then starts another turn at once, which is called
 * spinning. Otherwise it arms the sources and sleeps. The loop itself has no periodic timer, so an
 * idle process uses no CPU.
 *
 * Only the thread that runs a loop may use it.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/list.h"

#include <uv.h>

/* A source of events that must be polled. Its owner embeds this struct, and sets both functions. */
struct poller {
    struct list node; /* in loop.pollers */

    /* Handles whatever is ready, without blocking. Returns true if there was anything. */
    bool (*poll)(struct poller *poller);

    /*
     * Arranges for the next event to wake the loop. Returns false if the loop must not sleep,
     * usually because an event has already arrived.
     */
    bool (*arm)(struct poller *poller);
};

struct loop {
    uv_loop_t uv;
    uv_prepare_t before_sleep; /* polls and flushes, once in each turn */
    uv_idle_t stay_awake;      /* active while the loop must not sleep */
    uv_timer_t retry_timer;    /* ends a sleep for which some poller could not be armed */
    struct list pollers;
    void (*flush)(struct loop *loop);

    uint64_t spin; /* how long to keep spinning after activity */
    uint64_t last_activity_at;
    uint64_t arm_failing_since; /* 0 unless the last try at arming the pollers failed */
    bool had_activity;          /* in the current turn */
    bool skips_spin;            /* set by loop_skip_spin(), until the loop next tries to sleep */
};

/*
 * `spin` is how long to keep spinning after activity, or TIME_AUTO. The loop calls `flush` in each
 * turn, after polling. Run the loop with uv_run(), which returns only after uv_stop().
 */
bool loop_init(struct loop *loop, uint64_t spin, void (*flush)(struct loop *), struct error *err);

/*
 * Closes every handle that is still open, runs the pending callbacks, and frees the loop's
 * resources. The memory of those handles must stay valid until this call returns.
 */
void loop_close(struct loop *loop);

/* Makes the loop run at least one more turn before it sleeps, and spin afresh after that. */
static inline void loop_note_activity(struct loop *loop)
{
    loop->had_activity = true;
}

/*
 * Marks the current activity as one that nothing is likely to follow, such as a heartbeat, so that
 * the loop does not start to spin for it. A loop that is already spinning goes on.
 */
static inline void loop_skip_spin(struct loop *loop)
{
    if (uv_hrtime() - loop->last_activity_at > loop->spin)
        loop->skips_spin = true;
}

/*
 * The loop does not own the poller. To remove it, call list_remove() on its node, but never from
 * inside the `poll` function of another poller.
 */
static inline void loop_add_poller(struct loop *loop, struct poller *poller)
{
    list_push_back(&loop->pollers, &poller->node);
}

/*
 * Makes `timer` call `callback` once, no sooner than `deadline`, which is a time on the clock of
 * uv_hrtime(). This replaces any earlier deadline, and NEVER stops the timer.
 */
void loop_set_timer(uv_timer_t *timer, uv_timer_cb callback, uint64_t deadline);

/* Returns the time that is `duration` from now on the clock of uv_hrtime(). NEVER gives NEVER. */
static inline uint64_t deadline_in(uint64_t duration)
{
    return time_after(uv_hrtime(), duration);
}
