/*
 * The number of links grows with the square of the number of workers, so the format is compact and
 * comes in pages. A cursor is a worker's position in the order of joining.
 */
#include "scheduler/views/links_view.h"

#include "common/text/safe_text.h"
#include "scheduler/core/handlers/link_reports.h"
#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/records.h"

#include <stdio.h>

/* A page ends with the worker that brings it to this many links and flows. */
enum {
    PAGE_SIZE_LIMIT = 2048
};

/* Thousands of links are of only a few kinds, so a page spells out each kind once. */
struct link_kinds {
    json_t *array;
    json_t *indexes; /* an object that serves as a map, from a kind's text to its index */
};

/* Returns the index of the link's kind, which is added if it is new. */
static size_t intern_kind(struct link_kinds *kinds, const struct link_report *report)
{
    char key[sizeof *report];
    snprintf(key, sizeof key, "%d %s %s", report->is_slow, report->transport, report->detail);
    const json_t *known = json_object_get(kinds->indexes, key);
    if (known)
        return json_integer_value(known);

    json_t *kind = json_object();
    json_object_set_new(kind, "transport", json_text(report->transport));
    json_object_set_new(kind, "detail", json_text(report->detail));
    json_object_set_new(kind, "is_slow", json_boolean(report->is_slow));
    size_t index = json_array_size(kinds->array);
    json_array_append_new(kinds->array, kind);
    json_object_set_new_nocheck(kinds->indexes, key, json_count(index)); /* it may not be UTF-8 */
    return index;
}

/*
 * In bytes a second. It is the scheduler's estimate from recent large transfers if there is one,
 * and otherwise the mean of all the flow's transfers.
 */
static uint64_t flow_speed(const struct worker *worker, const struct flow *flow)
{
    struct speed speed = {.bytes = (double)flow->bytes, .time = (double)flow->time};
    const struct speed *estimate = map_get(&worker->speeds, flow->source);
    if (estimate && estimate->bytes > 0)
        speed = *estimate;
    return (uint64_t)(speed.bytes / speed.time * SECOND);
}

static json_t *row_to_json(const struct worker *worker, struct link_kinds *kinds)
{
    json_t *dialled = json_array();
    map_each(report, &worker->peer.links, struct link_report) {
        json_array_append_new(dialled, json_count(report->to));
        json_array_append_new(dialled, json_count(intern_kind(kinds, report)));
    }
    json_t *fetched = json_array();
    map_each(flow, &worker->stats->flows, struct flow) {
        json_array_append_new(fetched, json_count(flow->source));
        json_array_append_new(fetched, json_count(flow->bytes));
        json_array_append_new(fetched, json_count(flow_speed(worker, flow)));
    }
    json_t *row = json_object();
    json_object_set_new(row, "id", json_count(worker->peer.id));
    json_object_set_new(row, "dialled", dialled);
    json_object_set_new(row, "fetched", fetched);
    return row;
}

json_t *links_view_page(const struct viewer *viewer, uint64_t cursor)
{
    struct link_kinds kinds = {.array = json_array(), .indexes = json_object()};
    json_t *rows = json_array();
    size_t position = 0, page_size = 0, next_cursor = 0;
    list_each(worker, &viewer->scheduler->workers->joined, struct worker, entry) {
        if (page_size >= PAGE_SIZE_LIMIT) {
            next_cursor = position;
            break;
        }
        if (position >= cursor) {
            json_array_append_new(rows, row_to_json(worker, &kinds));
            page_size += worker->peer.links.count + worker->stats->flows.count;
        }
        position++;
    }
    json_decref(kinds.indexes);

    json_t *page = json_object();
    json_object_set_new(page, "rows", rows);
    json_object_set_new(page, "kinds", kinds.array);
    json_object_set_new(page, "next", json_count(next_cursor));
    return page;
}
