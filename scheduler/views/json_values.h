/* Turns the core's durations, times and counts into JSON, in the units that viewer.h gives. */
#pragma once

#include "common/text/safe_text.h"
#include "scheduler/core/model/scheduler.h"

#include <jansson.h>

static inline json_t *json_microseconds(uint64_t nanoseconds)
{
    return json_count(nanoseconds / MICROSECOND);
}

/* `time` is on the clock of the core's events. */
static inline json_t *json_date(const struct scheduler *scheduler, uint64_t time)
{
    return json_microseconds(time + scheduler->options.date_offset);
}

static inline json_t *json_counts(const uint64_t *counts, size_t length)
{
    json_t *array = json_array();
    for (size_t i = 0; i < length; i++)
        json_array_append_new(array, json_count(counts[i]));
    return array;
}
