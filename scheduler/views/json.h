/* What the views that give JSON share. */
#pragma once

#include "common/text/safe_text.h"
#include "scheduler/core/model/scheduler.h"

#include <jansson.h>

struct viewer;

static inline json_t *json_time(uint64_t time)
{
    return json_count(time / MICROSECOND);
}

static inline json_t *json_date(const struct scheduler *scheduler, uint64_t time)
{
    return json_time(time + scheduler->options.date_offset);
}

static inline json_t *json_counts(const uint64_t *counts, size_t length)
{
    json_t *array = json_array();
    for (size_t i = 0; i < length; i++)
        json_array_append_new(array, json_count(counts[i]));
    return array;
}

/* ---- progress_view.c ---- */

/* Adds "jobs", which has clients too, "jobs_left_out" and "waiting". */
void add_progress(json_t *overview, const struct viewer *viewer);
