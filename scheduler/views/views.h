/*
 * The scheduler as the dashboard and Prometheus see it. None of these changes what it decides, and
 * none takes longer for a larger graph. In JSON, times are in microseconds, and dates since 1970.
 */
#pragma once

#include "common/base/base.h"

#include <jansson.h>
#include <stdio.h>

/* What only the driver knows. */
struct viewer {
    struct scheduler *scheduler;
    uint64_t now;
    /* How long ago that peer was last heard from. */
    uint64_t (*silence_of)(const struct viewer *viewer, uint64_t peer);
    uint64_t heartbeat_timeout;
};

/* Workers, jobs and clients, what waits, and what has failed. */
json_t *view_overview(const struct viewer *viewer);

/* A page of the intervals between two dates, from `cursor` on, merged as far as they fit `grain`.
 */
json_t *view_timeline(const struct viewer *viewer, uint64_t cursor, uint64_t from, uint64_t to,
                      uint64_t grain);

/* A page of the links between workers, from those of the worker in that place on. */
json_t *view_links(const struct viewer *viewer, uint64_t first);

/* `*is_healthy` is false while new work is refused. */
json_t *view_health(const struct viewer *viewer, bool *is_healthy);

/* In Prometheus's text format. */
void view_metrics(const struct viewer *viewer, FILE *out);
