/* The timeline of what the workers have done, a page at a time. */
#pragma once

#include "scheduler/views/viewer.h"

#include <jansson.h>

/* Its dates and its duration are in microseconds, as they are in JSON. */
struct timeline_view_query {
    uint64_t cursor;   /* 0 for the first page, and then the "cursor" of the page before */
    uint64_t from, to; /* only intervals that touch the time between these dates are read */
    uint64_t grain;    /* intervals that together fit into this duration are merged */
};

/*
 * Returns an object with these keys:
 *
 *     streaks     the intervals, merged
 *     cursor      where the next page starts; it equals "count" if there is no more so far
 *     count       how many intervals the timeline has ever had
 *     forgotten   the date up to which intervals are no longer kept, or null
 *
 * Each streak is an array, which keeps a page small:
 *
 *     [worker, activity, start, end, busy, count, category, task, size, source, is_cpu_task]
 *
 * Its category, task and source are those of its longest interval.
 */
json_t *timeline_view_page(const struct viewer *viewer, struct timeline_view_query query);
