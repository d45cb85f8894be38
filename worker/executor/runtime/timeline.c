/*
 * Records the events on a lane's stream, and works out the launches' times. The events give only
 * durations, so a launch is taken to start once its function has been called and the launch before
 * it has ended.
 */
#include "worker/executor/runtime/timeline.h"

#include <uv.h>

/* The second limit is the higher, because the host's clock also counts delays in seeing an end. */
#define BRIEF_ON_THE_GPU (50 * MICROSECOND)
#define LONG_ON_THE_HOST (250 * MICROSECOND)

void timeline_init(struct timeline *timeline, struct checked_device *device)
{
    *timeline = (struct timeline){.device = device, .stream = checked_device_create_stream(device)};
}

/* ---- Running a launch ---- */

void timeline_mark(struct timeline *timeline)
{
    struct launch_timing *timing = timeline->unmarked;
    if (!timing)
        return;
    checked_device_record_event(timeline->device, &timing->event, timeline->stream);
    timing->mark = timing->event;
    timeline->unmarked = NULL;
}

void timeline_start_clock(struct launch_timing *timing)
{
    timing->started_at = uv_hrtime();
}

void timeline_begin(struct timeline *timeline, struct launch_timing *timing, bool is_cuda,
                    bool is_brief)
{
    timing->uses_stream = is_cuda;
    timing->is_stamped = is_cuda && timeline->device->is_gpu && !is_brief;
    timeline_start_clock(timing);
    if (timing->is_stamped) {
        timeline_mark(timeline); /* Earlier launches must not have to wait for this one's end. */
        checked_device_record_stamp(timeline->device, &timing->start_stamp, timeline->stream);
    }
}

void timeline_end(struct timeline *timeline, struct launch_timing *timing)
{
    timing->mark = NULL;
    if (timing->is_stamped) {
        checked_device_record_stamp(timeline->device, &timing->end_stamp, timeline->stream);
        timing->mark = timing->end_stamp;
    } else if (timing->uses_stream) {
        timeline->unmarked = timing;
    } else {
        /* This launch will count as ended at once, so the work before it needs its own mark. */
        timeline_mark(timeline);
    }
}

/* ---- Placing the launches that have ended ---- */

void timeline_measure(struct timeline *timeline, struct launch_timing *timing,
                      struct timeline_batch *batch)
{
    if (!timing->is_stamped) {
        batch->unstamped_count++;
        return;
    }
    timing->duration =
        checked_device_time_between(timeline->device, timing->start_stamp, timing->end_stamp);
    batch->stamped_time += timing->duration;
}

void timeline_place(struct timeline *timeline, struct launch_timing *timing,
                    struct timeline_batch *batch)
{
    uint64_t start = max_u64(timing->started_at, timeline->last_end);
    if (timing->is_stamped) {
        batch->stamped_time -= timing->duration;
        timing->duration = min_u64(timing->duration, batch->ended_by - start);
    } else {
        /* The launch gets an equal share of the time that the stamped launches leave over. */
        uint64_t accounted_until = min_u64(batch->ended_by, start + batch->stamped_time);
        timing->duration = (batch->ended_by - accounted_until) / batch->unstamped_count;
        batch->unstamped_count--;
    }
    timeline->last_end = start + timing->duration;
}

bool timeline_proves_brief(const struct launch_timing *timing)
{
    return timing->is_stamped && timing->duration < BRIEF_ON_THE_GPU;
}

bool timeline_proves_long(const struct launch_timing *timing)
{
    return timing->uses_stream && !timing->is_stamped && timing->duration >= LONG_ON_THE_HOST;
}
