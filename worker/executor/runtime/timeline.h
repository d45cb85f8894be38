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

/* One launch's entry in a timeline. Its events are created on first use, and then used again. */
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
    uint64_t duration;   /* known once timeline_place() has been called */
};

struct timeline {
    struct checked_device *device;
    void *stream;
    struct launch_timing *unmarked; /* the last launch on the stream, if no event follows it yet */
    uint64_t last_end;              /* the end of the last launch that has been placed */
};

/* Starts a timeline on a new stream. */
void timeline_init(struct timeline *timeline, struct checked_device *device);

/* ---- Running a launch ---- */

/* Prepares an entry for a new launch, and keeps the entry's events. */
static inline void timeline_reset(struct launch_timing *timing)
{
    timing->uses_stream = false;
    timing->is_stamped = false;
}

/* Notes that the launch's function, which the two flags describe, is about to be called. */
void timeline_begin(struct timeline *timeline, struct launch_timing *timing, bool is_cuda,
                    bool is_brief);

/* Makes the launch's time on the host's clock count from this moment. */
void timeline_start_clock(struct launch_timing *timing);

/* Notes that a copy is being enqueued for the launch, which can happen for a CPU function too. */
static inline void timeline_note_copy(struct launch_timing *timing)
{
    timing->uses_stream = true;
}

/* Notes that the launch will enqueue nothing more. Call it even if the launch never began. */
void timeline_end(struct timeline *timeline, struct launch_timing *timing);

/* Makes sure that an event follows all the launches so far, so that their end can be detected. */
void timeline_mark(struct timeline *timeline);

/* ---- Placing the launches that have ended, which means giving each a start and an end ---- */

/*
 * Consecutive launches that are known to have ended. The caller sets `ended_by`, passes every
 * launch of the batch to timeline_measure(), and then passes each in order to timeline_place().
 */
struct timeline_batch {
    uint64_t ended_by;
    uint64_t stamped_time;    /* the total duration of the stamped launches not yet placed */
    uint64_t unstamped_count; /* the number of other launches not yet placed */
};

/* Reads the duration of a stamped launch from its stamps, and counts the launch in the batch. */
void timeline_measure(struct timeline *timeline, struct launch_timing *timing,
                      struct timeline_batch *batch);

/* Settles the launch's `duration`, and advances `last_end` to the launch's end. */
void timeline_place(struct timeline *timeline, struct launch_timing *timing,
                    struct timeline_batch *batch);

/* Whether a launch that has been placed shows that its function can do without stamps. */
bool timeline_proves_brief(const struct launch_timing *timing);

/* Whether a launch that has been placed shows that its function should be stamped again. */
bool timeline_proves_long(const struct launch_timing *timing);
