/* Ties the runtime's modules together, and implements the executor's waits. */
#include "worker/executor/runtime/runtime.h"

#include "common/os/spin.h"

#include <uv.h>

bool runtime_init(struct runtime *runtime, struct error *err)
{
    reporter_init(&runtime->reporter, &runtime->channel);
    checked_device_init(&runtime->device, &runtime->reporter);
    mapped_pool_init(&runtime->pool, &runtime->device, &runtime->reporter);
    function_table_init(&runtime->functions);
    lane_table_init(&runtime->lanes, &runtime->device, &runtime->reporter, &runtime->functions);
    control_init(&runtime->control, &runtime->channel, &runtime->reporter, &runtime->device,
                 &runtime->pool, &runtime->functions);
    runtime->last_active = 0;
    parent_init(&runtime->parent, &runtime->reporter);
    return channel_inherit(&runtime->channel, err);
}

bool runtime_report_ended(struct runtime *runtime)
{
    bool has_reported = lane_table_report_ended(&runtime->lanes, &runtime->last_active);
    reporter_flush(&runtime->reporter);
    return has_reported;
}

void runtime_wait(struct runtime *runtime, unsigned rings_to_read)
{
    uint64_t now = uv_hrtime();
    bool was_just_active = now - runtime->last_active < runtime->control.settings.spin;
    if (was_just_active && spin_is_allowed(now)) {
        spin_yield();
        return;
    }
    channel_sleep(&runtime->channel, rings_to_read, lane_table_poll_delay(&runtime->lanes, now));
}

void runtime_await_lane(struct runtime *runtime, const struct lane *lane)
{
    while (lane_has_launches_in_flight(lane))
        if (!runtime_report_ended(runtime))
            runtime_wait(runtime, NO_RINGS);
}

/* Handles control messages until one of them has cleared `*is_awaited`. */
static void await_answer(struct runtime *runtime, const bool *is_awaited)
{
    runtime_note_activity(runtime, uv_hrtime());
    reporter_flush(&runtime->reporter);

    while (*is_awaited) {
        /* The room may have to come from the launches that are still in flight. */
        if (runtime_report_ended(runtime))
            continue;
        if (!control_poll(&runtime->control))
            runtime_wait(runtime, 1U << CONTROL_RING);
    }
}

void runtime_await_lease(struct runtime *runtime)
{
    mapped_pool_expect_lease(&runtime->pool);
    await_answer(runtime, &runtime->pool.awaits_lease);
}

char *runtime_await_host_block(struct runtime *runtime)
{
    mapped_pool_expect_host_block(&runtime->pool);
    await_answer(runtime, &runtime->pool.awaits_host_block);
    return runtime->pool.host_block;
}

const struct meeting *runtime_meet(struct runtime *runtime, uint64_t launch, struct span value)
{
    struct meeting *meeting = &runtime->control.meeting;
    meeting->is_awaited = true;
    REPORT(&runtime->reporter, meet, .attempt = launch, .value = value);
    await_answer(runtime, &meeting->is_awaited);
    return meeting;
}
