/*
 * Records the events on a lane's stream, and works out the launches' times. The events give only
 * durations, so a launch is taken to start once its function has been called and the launch before
 * it has ended.
 */
#include "worker/executor/runtime/stream_tracker.h"

#include <uv.h>

/* The second limit is the higher, because the host's clock also counts delays in seeing an end. */
#define BRIEF_ON_THE_GPU (50 * MICROSECOND)
#define LONG_ON_THE_HOST (250 * MICROSECOND)

void stream_tracker_init(struct stream_tracker *tracker, struct checked_device *device)
{
    *tracker =
        (struct stream_tracker){.device = device, .stream = checked_device_create_stream(device)};
}

/* ---- Running a launch ---- */

void stream_tracker_mark(struct stream_tracker *tracker)
{
    struct launch_timing *timing = tracker->unmarked;
    if (!timing)
        return;
    checked_device_record_event(tracker->device, &timing->event, tracker->stream);
    timing->mark = timing->event;
    tracker->unmarked = NULL;
}

void stream_tracker_start_clock(struct launch_timing *timing)
{
    timing->started_at = uv_hrtime();
}

void stream_tracker_begin(struct stream_tracker *tracker, struct launch_timing *timing,
                          bool is_cuda, bool is_brief)
{
    timing->uses_stream = is_cuda;
    timing->is_stamped = is_cuda && tracker->device->is_gpu && !is_brief;
    stream_tracker_start_clock(timing);
    if (timing->is_stamped) {
        /* The reports of earlier launches must not have to wait for this launch to end. */
        stream_tracker_mark(tracker);
        checked_device_record_stamp(tracker->device, &timing->start_stamp, tracker->stream);
    }
}

void stream_tracker_end(struct stream_tracker *tracker, struct launch_timing *timing)
{
    timing->mark = NULL;
    if (timing->is_stamped) {
        checked_device_record_stamp(tracker->device, &timing->end_stamp, tracker->stream);
        timing->mark = timing->end_stamp;
    } else if (timing->uses_stream) {
        tracker->unmarked = timing;
    } else {
        /* This launch will count as ended at once, so the work before it needs its own mark. */
        stream_tracker_mark(tracker);
    }
}

/* ---- Placing the launches that have ended ---- */

void stream_tracker_measure(struct stream_tracker *tracker, struct launch_timing *timing,
                            struct ended_batch *batch)
{
    if (!timing->is_stamped) {
        batch->unstamped_count++;
        return;
    }
    timing->duration =
        checked_device_time_between(tracker->device, timing->start_stamp, timing->end_stamp);
    batch->stamped_time += timing->duration;
}

void stream_tracker_place(struct stream_tracker *tracker, struct launch_timing *timing,
                          struct ended_batch *batch)
{
    uint64_t start = max_u64(timing->started_at, tracker->last_end);
    if (timing->is_stamped) {
        batch->stamped_time -= timing->duration;
        timing->duration = min_u64(timing->duration, batch->ended_by - start);
    } else {
        /* The launch gets an equal share of the time that the stamped launches leave over. */
        uint64_t accounted_until = min_u64(batch->ended_by, start + batch->stamped_time);
        timing->duration = (batch->ended_by - accounted_until) / batch->unstamped_count;
        batch->unstamped_count--;
    }
    tracker->last_end = start + timing->duration;
}

bool stream_tracker_proves_brief(const struct launch_timing *timing)
{
    return timing->is_stamped && timing->duration < BRIEF_ON_THE_GPU;
}

bool stream_tracker_proves_long(const struct launch_timing *timing)
{
    return timing->uses_stream && !timing->is_stamped && timing->duration >= LONG_ON_THE_HOST;
}
