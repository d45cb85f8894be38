/*
 * The timeline: what each worker has spent its time on, for traces and the dashboard. It keeps the
 * latest intervals, up to `timeline-limit`.
 */
#pragma once

#include "common/base/list.h"
#include "common/base/vec.h"
#include "proto/messages/activity.h"

/* A function's name, which lasts for as long as anything refers to it. */
struct label {
    size_t references;
    char text[];
};

/* A stretch of one worker's time. There is one for every attempt, so it is kept small. */
struct interval {
    uint64_t start, duration;
    uint64_t subject; /* the id of the task or the buffer */
    union {
        struct label *label; /* of an attempt; NULL if that was revoked */
        uint64_t size;       /* of a transfer, a spill or a reload */
    };
    uint32_t worker;
    /* The worker that a transfer came from, or 0 for a client; or an attempt's rank plus 1, or 0 */
    uint32_t source : 24;
    uint32_t activity : 7;
    uint32_t is_cpu_task : 1; /* the attempt ran on a GPU worker's cores */
};

struct timeline {
    struct list blocks;       /* of intervals, oldest first */
    uint64_t count;           /* of all intervals ever added, which is also the next one's number */
    uint64_t size;            /* in bytes, of the blocks and all labels */
    uint64_t forgotten_until; /* the latest end of any interval that is no longer kept, or 0 */
};

static inline struct label *interval_label(const struct interval *interval)
{
    return is_attempt(interval->activity) ? interval->label : NULL;
}

static inline uint64_t interval_source(const struct interval *interval)
{
    return is_attempt(interval->activity) ? 0 : interval->source;
}

static inline uint64_t interval_size(const struct interval *interval)
{
    return is_attempt(interval->activity) ? 0 : interval->size;
}

void timeline_init(struct timeline *timeline);
void timeline_free(struct timeline *timeline);

/* Returns a label with one reference. */
struct label *timeline_create_label(struct timeline *timeline, const char *text);
void timeline_release_label(struct timeline *timeline, struct label *label);

/*
 * Adds an interval, which takes a reference to its label. The oldest are forgotten as far as is
 * needed to stay within `limit` bytes.
 */
void timeline_add(struct timeline *timeline, uint64_t limit, struct interval interval);

/* ---- Reading ---- */

struct timeline_filter {
    uint64_t from, to; /* only intervals that touch this time are read */
    uint64_t owner;    /* and only this client's, unless it is 0 */
    uint64_t grain;    /* intervals that together fit into this much time are merged */
};

/* Intervals of one worker, one activity and one device that have been merged, or a single one. */
struct streak {
    const struct interval *longest; /* valid until the timeline is next added to */
    uint64_t start, end;
    uint64_t busy, count, size; /* the sums of the intervals' durations, and so on */
};

struct timeline_page {
    VEC(struct streak) streaks; /* the caller frees these */
    uint64_t next_cursor;       /* at the end of the timeline, it equals the timeline's count */
};

/*
 * Reads from the interval numbered `cursor` on. A page is of bounded size, so that reading never
 * holds the scheduler up.
 */
struct timeline_page timeline_read(const struct timeline *timeline,
                                   const struct timeline_filter *filter, uint64_t cursor);
