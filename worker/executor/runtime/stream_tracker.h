/*
 * Follows the work on one lane's stream, to learn when each launch has ended and how long it took.
 *
 * A pair of stamps around a launch's GPU work gives its exact duration, but recording them costs as
 * much as a kernel launch. So once a function has proved brief, its launches go unstamped. A run of
 * unstamped launches shares one event, which marks the end of the whole run, and they divide among
 * themselves the time that has passed on the host's clock. If a share turns out long, the function
 * is stamped again.
 */
#pragma once

#include "worker/executor/runtime/checked_device.h"

/* What the tracker keeps for one launch. The events are created on first use, and then reused. */
struct launch_timing {
    bool uses_stream; /* the launch may have enqueued GPU work or a copy */
    bool is_stamped;  /* that work lies between `start_stamp` and `end_stamp` */
    void *event, *start_stamp, *end_stamp;

    /*
     * The launch's `event` or `end_stamp`, which fires after its work. It is NULL if the launch has
     * enqueued nothing, or relies on the mark of a later launch.
     */
    void *mark;

    uint64_t started_at; /* when the function was called */
    uint64_t duration;   /* known once stream_tracker_place() has been called */
};

struct stream_tracker {
    struct checked_device *device;
    void *stream;
    struct launch_timing *unmarked; /* the last launch on the stream, if no event follows it yet */
    uint64_t last_end;              /* the end of the last launch that has been placed */
};

/* Creates a stream, and starts to track it. */
void stream_tracker_init(struct stream_tracker *tracker, struct checked_device *device);

/* ---- Running a launch ---- */

/* Prepares `timing` for a new launch, and keeps its events. */
static inline void stream_tracker_reset(struct launch_timing *timing)
{
    timing->uses_stream = false;
    timing->is_stamped = false;
}

/* Notes that the launch's function, which the two flags describe, is about to be called. */
void stream_tracker_begin(struct stream_tracker *tracker, struct launch_timing *timing,
                          bool is_cuda, bool is_brief);

/* Makes the launch's time on the host's clock count from this moment. */
void stream_tracker_start_clock(struct launch_timing *timing);

/* Notes that a copy is being enqueued for the launch, which can happen for a CPU function too. */
static inline void stream_tracker_note_copy(struct launch_timing *timing)
{
    timing->uses_stream = true;
}

/* Notes that the launch will enqueue nothing more. Call it even if the launch never began. */
void stream_tracker_end(struct stream_tracker *tracker, struct launch_timing *timing);

/* Makes sure that an event follows all the launches so far, so that their end can be detected. */
void stream_tracker_mark(struct stream_tracker *tracker);

/* ---- Placing the launches that have ended, which means giving each a start and an end ---- */

/*
 * Consecutive launches that are known to have ended. The caller sets `ended_by`, passes every
 * launch to stream_tracker_measure(), and then passes each in order to stream_tracker_place().
 */
struct ended_batch {
    uint64_t ended_by;
    uint64_t stamped_time;    /* the total duration of the stamped launches not yet placed */
    uint64_t unstamped_count; /* the number of other launches not yet placed */
};

/* Reads the duration of a stamped launch from its stamps, and counts the launch in the batch. */
void stream_tracker_measure(struct stream_tracker *tracker, struct launch_timing *timing,
                            struct ended_batch *batch);

/* Settles the launch's `duration`, and advances `last_end` to the launch's end. */
void stream_tracker_place(struct stream_tracker *tracker, struct launch_timing *timing,
                          struct ended_batch *batch);

/* Whether a launch that has been placed shows that its function can do without stamps. */
bool stream_tracker_proves_brief(const struct launch_timing *timing);

/* Whether a launch that has been placed shows that its function should be stamped again. */
bool stream_tracker_proves_long(const struct launch_timing *timing);
