/*
 * Finds the launches that have ended, by polling their events. There is no better way to wait: a
 * process cannot sleep on a GPU's event and on its doorbell together, and a host function on the
 * stream would stall the stream, and would never run after an error.
 */
#include "worker/executor/runtime/lane_table.h"

#include "common/base/must.h"

#include <uv.h>

/* The delay between polls is a fraction of a launch's running time so far, within limits. */
#define POLL_DELAY_DIVISOR 16
#define MIN_POLL_DELAY (10 * MICROSECOND)
#define MAX_POLL_DELAY (5 * MILLISECOND)

void lane_table_init(struct lane_table *table, struct checked_device *device,
                     struct reporter *reporter, struct function_table *functions)
{
    *table = (struct lane_table){.device = device, .reporter = reporter, .functions = functions};
}

struct lane *lane_table_get_or_create(struct lane_table *table, uint64_t index)
{
    if (table->lanes[index])
        return table->lanes[index];
    struct lane *lane = NEW(struct lane);
    lane->last_enqueued = lane->last_reported = index << LANE_SHIFT;
    stream_tracker_init(&lane->tracker, table->device);
    table->lanes[index] = lane;
    return lane;
}

/* Returns the id of the last launch that is known to have ended, as have all those before it. */
static uint64_t poll_last_ended(struct lane_table *table, struct lane *lane)
{
    uint64_t last_ended = lane->last_reported;
    for (uint64_t id = last_ended + 1; id <= lane->last_enqueued; id++) {
        const struct launch_timing *timing = &lane_record(lane, id)->timing;
        if (timing->mark && !checked_device_poll_event(table->device, timing->mark))
            break;
        bool relies_on_later_mark = timing->uses_stream && !timing->mark;
        if (!relies_on_later_mark)
            last_ended = id;
    }
    return last_ended;
}

static void update_is_brief(struct lane_table *table, const struct launch_record *launch)
{
    bool is_brief = stream_tracker_proves_brief(&launch->timing);
    if (is_brief || stream_tracker_proves_long(&launch->timing))
        function_table_set_brief(table->functions, launch->function_id, is_brief);
}

static void report_launches(struct lane_table *table, struct lane *lane, uint64_t last_ended,
                            uint64_t now)
{
    struct stream_tracker *tracker = &lane->tracker;
    struct ended_batch batch = {.ended_by = now};
    for (uint64_t id = lane->last_reported + 1; id <= last_ended; id++)
        stream_tracker_measure(tracker, &lane_record(lane, id)->timing, &batch);

    for (uint64_t id = lane->last_reported + 1; id <= last_ended; id++) {
        struct launch_record *launch = lane_record(lane, id);
        stream_tracker_place(tracker, &launch->timing, &batch);
        update_is_brief(table, launch);
        launch_record_report(launch, tracker->last_end, table->reporter);
    }
    lane->last_reported = last_ended;
}

bool lane_table_report_ended(struct lane_table *table, uint64_t *reported_at)
{
    bool has_reported = false;
    for (size_t i = 0; i < LANE_COUNT && table->lanes[i]; i++) {
        struct lane *lane = table->lanes[i];
        if (!lane_has_launches_in_flight(lane))
            continue;
        stream_tracker_mark(&lane->tracker);
        uint64_t last_ended = poll_last_ended(table, lane);
        if (last_ended == lane->last_reported)
            continue;
        *reported_at = uv_hrtime();
        report_launches(table, lane, last_ended, *reported_at);
        has_reported = true;
    }
    return has_reported;
}

uint64_t lane_table_poll_delay(const struct lane_table *table, uint64_t now)
{
    uint64_t shortest_run = NEVER;
    for (size_t i = 0; i < LANE_COUNT && table->lanes[i]; i++) {
        struct lane *lane = table->lanes[i];
        if (!lane_has_launches_in_flight(lane))
            continue;
        const struct launch_record *oldest = lane_record(lane, lane->last_reported + 1);
        uint64_t running_since = max_u64(oldest->timing.started_at, lane->tracker.last_end);
        shortest_run = min_u64(shortest_run, now - running_since);
    }
    if (shortest_run == NEVER)
        return NEVER;
    return min_u64(max_u64(shortest_run / POLL_DELAY_DIVISOR, MIN_POLL_DELAY), MAX_POLL_DELAY);
}
