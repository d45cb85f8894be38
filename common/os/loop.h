/*
 * A libuv loop that also serves sources which must be polled: UCX and shared-memory rings.
 *
 * Each turn polls them, flushes what the turn produced, and then either keeps spinning or arms them
 * and sleeps. Nothing ticks while the process is idle.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/list.h"

#include <uv.h>

struct poller {
    struct list node;
    bool (*poll)(struct poller *poller); /* true if there was work */
    bool (*arm)(struct poller *poller);  /* asks to be woken; false if it is too late to sleep */
};

struct loop {
    uv_loop_t uv;
    uv_prepare_t before_sleep;
    uv_idle_t stay_awake;
    uv_timer_t nap;
    struct list pollers;
    void (*flush)(struct loop *loop);
    uint64_t spin, last_active;
    uint64_t refused_since; /* a poller has refused to be armed; or 0 */
    bool active, expects_no_more;
};

/* `spin` is how long to poll after activity. uv_run() goes on until uv_stop(). */
bool loop_init(struct loop *loop, uint64_t spin, void (*flush)(struct loop *), struct error *err);

/* Closes every handle that is still open, whose memory must last until this returns. */
void loop_close(struct loop *loop);

/* Notes activity: the loop polls once more, and spins if it may. */
static inline void loop_touch(struct loop *loop)
{
    loop->active = true;
}

/* The activity of this waking, such as a heartbeat, is no reason to start spinning. */
static inline void loop_expect_no_more(struct loop *loop)
{
    loop->expects_no_more |= uv_hrtime() - loop->last_active > loop->spin;
}

/* A poller leaves by list_remove(), but not from inside another's poll. */
static inline void loop_add_poller(struct loop *loop, struct poller *poller)
{
    list_push_back(&loop->pollers, &poller->node);
}

/* Fires once, no sooner than `deadline` on uv_hrtime()'s clock. NEVER stops the timer. */
void timer_set(uv_timer_t *timer, uv_timer_cb callback, uint64_t deadline);

static inline uint64_t deadline_in(uint64_t duration)
{
    return time_after(uv_hrtime(), duration);
}
