/*
 * libuv calls a prepare handle just before it would block, and that is where the loop polls,
 * flushes and decides whether to sleep. To stay awake, the loop starts an idle handle: libuv does
 * not block while an idle handle is active.
 */
#include "common/os/loop.h"

#include "common/os/spin.h"

/*
 * UCX cannot be armed while the queue to a frozen peer is full, which may last indefinitely. So
 * once arming has failed for this long, the loop sleeps for ARM_RETRY_MS between tries.
 */
#define ARM_TIMEOUT (2 * MILLISECOND)
#define ARM_RETRY_MS 1

/* These two handles only keep the loop awake or wake it, so their callbacks have nothing to do. */
static void on_idle(uv_idle_t *idle)
{
    (void)idle;
}

static void on_retry_due(uv_timer_t *timer)
{
    (void)timer;
}

static bool arm_pollers(struct loop *loop)
{
    list_each(poller, &loop->pollers, struct poller, node)
        if (!poller->arm(poller))
            return false;
    return true;
}

/* Handles a poller that could not be armed. Returns true if the loop should sleep anyway. */
static bool back_off(struct loop *loop, uint64_t now)
{
    /* A poller may fail once just to clear its last wake-up, so the first retry does not yield. */
    if (loop->arm_failing_since == 0) {
        loop->arm_failing_since = now;
        return false;
    }
    if (now - loop->arm_failing_since > ARM_TIMEOUT) {
        uv_timer_start(&loop->retry_timer, on_retry_due, ARM_RETRY_MS, 0);
        return true;
    }
    spin_yield();
    return false;
}

static bool should_spin(const struct loop *loop, uint64_t now)
{
    return now - loop->last_activity_at < loop->spin && !loop->skips_spin && spin_is_allowed(now);
}

/* Returns true if the loop is ready to sleep, or false if it should run another turn at once. */
static bool prepare_to_sleep(struct loop *loop)
{
    uint64_t now = uv_hrtime();
    if (loop->had_activity) {
        loop->had_activity = false;
        loop->last_activity_at = now;
        loop->arm_failing_since = 0;
        return false;
    }
    if (should_spin(loop, now)) {
        spin_yield();
        return false;
    }

    loop->skips_spin = false;
    if (!arm_pollers(loop))
        return back_off(loop, now);
    loop->arm_failing_since = 0;
    return true;
}

static void on_before_sleep(uv_prepare_t *prepare)
{
    struct loop *loop = CONTAINER_OF(prepare, struct loop, before_sleep);
    list_each(poller, &loop->pollers, struct poller, node)
        if (poller->poll(poller))
            loop_note_activity(loop);
    loop->flush(loop);

    if (prepare_to_sleep(loop))
        uv_idle_stop(&loop->stay_awake);
    else
        uv_idle_start(&loop->stay_awake, on_idle);
}

bool loop_init(struct loop *loop, uint64_t spin, void (*flush)(struct loop *), struct error *err)
{
    *loop = (struct loop){.flush = flush, .spin = spin_duration(spin)};
    int code = uv_loop_init(&loop->uv);
    if (code < 0)
        return fail(err, TREADLE_SYSTEM, "cannot start an event loop: %s", uv_strerror(code));

    list_init(&loop->pollers);
    uv_prepare_init(&loop->uv, &loop->before_sleep);
    uv_idle_init(&loop->uv, &loop->stay_awake);
    uv_timer_init(&loop->uv, &loop->retry_timer);
    uv_prepare_start(&loop->before_sleep, on_before_sleep);
    return true;
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

void loop_close(struct loop *loop)
{
    uv_walk(&loop->uv, close_handle, NULL);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    uv_loop_close(&loop->uv);
}

void loop_set_timer(uv_timer_t *timer, uv_timer_cb callback, uint64_t deadline)
{
    if (deadline == NEVER) {
        uv_timer_stop(timer);
        return;
    }
    uv_update_time(timer->loop);
    uint64_t due_ms = round_up(deadline, MILLISECOND) / MILLISECOND;
    uint64_t now_ms = uv_now(timer->loop);
    uint64_t delay_ms = due_ms > now_ms ? due_ms - now_ms : 0;
    uv_timer_start(timer, callback, delay_ms, 0);
}
