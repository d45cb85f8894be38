#include "common/os/loop.h"

#include "common/os/spin.h"

/* UCX refuses to arm for as long as a frozen peer's queue is full. Past this, nap between tries. */
#define ARM_PATIENCE (2 * MILLISECOND)

static void on_idle(uv_idle_t *idle)
{
    (void)idle;
}

static void on_nap_end(uv_timer_t *timer)
{
    (void)timer;
}

static bool arm_all(struct loop *loop)
{
    list_each(poller, &loop->pollers, struct poller, node)
        if (!poller->arm(poller))
            return false;
    return true;
}

/* A poller may refuse once just to clear its last wake-up, which is no reason to give up the core.
 */
static bool may_sleep_after_refusal(struct loop *loop, uint64_t now)
{
    if (!loop->refused_since) {
        loop->refused_since = now;
        return false;
    }
    if (now - loop->refused_since > ARM_PATIENCE) {
        uv_timer_start(&loop->nap, on_nap_end, 1, 0);
        return true;
    }
    spin_yield();
    return false;
}

static bool may_sleep(struct loop *loop)
{
    uint64_t now = uv_hrtime();
    if (loop->active) {
        loop->active = false;
        loop->last_active = now;
        loop->refused_since = 0;
        return false;
    }
    if (now - loop->last_active < loop->spin && !loop->expects_no_more && spin_is_welcome(now)) {
        spin_yield();
        return false;
    }

    loop->expects_no_more = false;
    if (!arm_all(loop))
        return may_sleep_after_refusal(loop, now);
    loop->refused_since = 0;
    return true;
}

static void on_before_sleep(uv_prepare_t *prepare)
{
    struct loop *loop = CONTAINER_OF(prepare, struct loop, before_sleep);
    list_each(poller, &loop->pollers, struct poller, node)
        if (poller->poll(poller))
            loop_touch(loop);
    loop->flush(loop);

    if (may_sleep(loop))
        uv_idle_stop(&loop->stay_awake);
    else
        uv_idle_start(&loop->stay_awake, on_idle);
}

bool loop_init(struct loop *loop, uint64_t spin, void (*flush)(struct loop *), struct error *err)
{
    *loop = (struct loop){.flush = flush, .spin = spin_time_for(spin)};
    int code = uv_loop_init(&loop->uv);
    if (code < 0)
        return fail(err, TREADLE_SYSTEM, "cannot start an event loop: %s", uv_strerror(code));

    list_init(&loop->pollers);
    uv_prepare_init(&loop->uv, &loop->before_sleep);
    uv_idle_init(&loop->uv, &loop->stay_awake);
    uv_timer_init(&loop->uv, &loop->nap);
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

void timer_set(uv_timer_t *timer, uv_timer_cb callback, uint64_t deadline)
{
    if (deadline == NEVER) {
        uv_timer_stop(timer);
        return;
    }
    uv_update_time(timer->loop);
    uint64_t due = round_up(deadline, MILLISECOND) / MILLISECOND;
    uint64_t now = uv_now(timer->loop);
    uv_timer_start(timer, callback, due > now ? due - now : 0, 0);
}
