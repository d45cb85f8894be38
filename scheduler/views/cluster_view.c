/* The workers, their links and their timeline, as JSON. */
#include "common/text/safe_text.h"
#include "proto/messages/activity.h"
#include "scheduler/core/handlers/link_reports.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/text.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/records.h"
#include "scheduler/core/monitor/running.h"
#include "scheduler/core/monitor/task_title.h"
#include "scheduler/core/monitor/timeline.h"
#include "scheduler/core/monitor/worker_stats.h"
#include "scheduler/core/policy/availability.h"
#include "scheduler/views/json.h"
#include "scheduler/views/views.h"

#include <jansson.h>
#include <stdio.h>

enum {
    DEPARTED_SHOWN = 256,
    LINK_PAGE = 2048, /* a page ends with the worker by which it has so many pairs */
};

/* ---- Workers ---- */

static json_t *running_to_json(const struct scheduler *scheduler, const struct worker *worker)
{
    json_t *array = json_array();
    struct running_attempts running = running_on(worker);
    for (size_t i = 0; i < running.count; i++) {
        const struct attempt *attempt = running.items[i].attempt;
        struct task_title title =
            task_title(scheduler, attempt->first_output, task_label(attempt->task));
        json_array_append_new(array, json_pack("{so so so}", "group", json_text(title.category),
                                               "task", json_text(title.text), "start",
                                               json_date(scheduler, running.items[i].since)));
    }
    return array;
}

static json_t *gpu_to_json(const struct msg_gpu_usage *gpu)
{
    if (gpu->total_bytes == 0)
        return json_null();
    return json_pack("{so so so}", "load", gpu->has_load ? json_count(gpu->load) : json_null(),
                     "used", json_count(gpu->used_bytes), "total", json_count(gpu->total_bytes));
}

static json_t *stats_to_json(const struct worker_stats *stats, const char *state)
{
    return json_pack("{so so so so ss}", "id", json_count(stats->id), "name",
                     json_text(stats->name), "host", json_text(stats->host_name), "device",
                     json_text(stats->device), "state", state);
}

static json_t *worker_to_json(const struct viewer *viewer, const struct worker *worker)
{
    char reason[512];
    FILE *out = text_open(reason, sizeof reason);
    availability_explain(out, worker);
    fclose(out);
    const struct msg_usage *usage = &worker->usage;
    uint64_t silence = viewer->silence_of(viewer, worker->peer.id);
    bool is_late = silence > viewer->heartbeat_timeout / 2; /* an idle worker beats every third */
    json_t *object = stats_to_json(worker->stats, worker_state_name(worker));
    json_object_update_new(
        object,
        json_pack("{so so so sb so so so so so s{so so so so}}", "reason", json_text(reason),
                  "problem", json_text(worker->problem), "silence", json_time(silence), "is_late",
                  is_late, "assigned", json_count(worker->attempt_count), "amounts",
                  json_counts(worker->stats->amounts, ACTIVITY_COUNT), "busy",
                  json_time(worker_stats_busy_time(worker, viewer->now)), "running",
                  running_to_json(viewer->scheduler, worker), "gpu", gpu_to_json(&worker->gpu),
                  "memory", "limit", json_count(worker->memory_limit), "pool",
                  json_count(usage->buffer_bytes), "host", json_count(usage->host_bytes), "disk",
                  json_count(usage->disk_bytes)));
    return object;
}

static json_t *workers_to_json(const struct viewer *viewer)
{
    json_t *array = json_array();
    list_each(worker, &viewer->scheduler->workers->joined, struct worker, entry)
        json_array_append_new(array, worker_to_json(viewer, worker));
    return array;
}

static json_t *departed_to_json(const struct scheduler *scheduler)
{
    json_t *array = json_array();
    size_t left = scheduler->monitor->departed_count;
    list_each(stats, &scheduler->monitor->departed, struct worker_stats, entry) {
        if (left-- > DEPARTED_SHOWN)
            continue;
        json_t *object = stats_to_json(stats, stats->was_lost ? "lost" : "left");
        json_object_set_new(object, "left_at", json_date(scheduler, stats->left_at));
        json_array_append_new(array, object);
    }
    return array;
}

/* ---- The whole ---- */

static json_t *incidents_to_json(const struct scheduler *scheduler)
{
    static const char *const kinds[] = {[INCIDENT_TASK_FAILED] = "failed",
                                        [INCIDENT_TASK_RETRIED] = "retried",
                                        [INCIDENT_WORKER_LOST] = "lost"};
    json_t *array = json_array();
    list_each(incident, &scheduler->monitor->incidents, struct incident, entry)
        json_array_insert_new(
            array, 0,
            json_pack("{ss so so so so so so so}", "kind", kinds[incident->kind], "date",
                      json_date(scheduler, incident->time), "count", json_count(incident->count),
                      "job", json_count(incident->job), "owner", json_text(incident->owner), "task",
                      json_text(incident->task), "worker", json_text(incident->worker), "message",
                      json_text(incident->message)));
    return array;
}

json_t *view_health(const struct viewer *viewer, bool *is_healthy)
{
    const struct scheduler *scheduler = viewer->scheduler;
    const char *problem = scheduler->journal_log->problem;
    *is_healthy = !problem;
    return json_pack("{ss so so}", "status",
                     problem                             ? "failing"
                     : scheduler->phase != PHASE_RUNNING ? "recovering"
                                                         : "ok",
                     "reason", json_text(problem ? problem : ""), "workers",
                     json_count(scheduler->workers->count));
}

json_t *view_overview(const struct viewer *viewer)
{
    const struct scheduler *scheduler = viewer->scheduler;
    const struct monitor *monitor = scheduler->monitor;
    json_t *overview = json_pack(
        "{ss so so so so so so so so so}", "version", TREADLE_VERSION, "now",
        json_date(scheduler, viewer->now), "started_at",
        json_date(scheduler, scheduler->options.started_at), "health",
        view_health(viewer, &(bool){false}), "unfinished", json_count(scheduler->tasks->open_count),
        "outcomes", json_counts(monitor->outcomes, STEP_STATE_COUNT), "amounts",
        json_counts(monitor->amounts, ACTIVITY_COUNT), "workers", workers_to_json(viewer),
        "departed", departed_to_json(scheduler), "incidents", incidents_to_json(scheduler));
    add_progress(overview, viewer);
    return overview;
}

/* ---- The timeline ---- */

static json_t *streak_to_json(const struct scheduler *scheduler, const struct streak *streak)
{
    const struct interval *interval = streak->longest;
    struct task_title title = task_title(scheduler, interval->subject, interval_label(interval));
    return json_pack("[ii oooo oo oi]", interval->worker, interval->activity,
                     json_date(scheduler, streak->start), json_date(scheduler, streak->end),
                     json_real((double)streak->busy / MICROSECOND), json_count(streak->count),
                     json_text(title.category), json_text(title.text), json_count(streak->size),
                     interval->source);
}

static uint64_t time_of(const struct scheduler *scheduler, uint64_t date)
{
    uint64_t exact = min_u64(date, NEVER / MICROSECOND) * MICROSECOND;
    return exact - min_u64(exact, scheduler->options.date_offset);
}

json_t *view_timeline(const struct viewer *viewer, uint64_t cursor, uint64_t from, uint64_t to,
                      uint64_t grain)
{
    const struct scheduler *scheduler = viewer->scheduler;
    const struct timeline *timeline = &scheduler->monitor->timeline;
    struct timeline_filter filter = {.from = time_of(scheduler, from),
                                     .to = time_of(scheduler, to),
                                     .grain = grain * MICROSECOND};
    struct timeline_page page = timeline_read(timeline, &filter, cursor);
    json_t *streaks = json_array();
    vec_each(streak, &page.streaks)
        json_array_append_new(streaks, streak_to_json(scheduler, streak));
    vec_free(&page.streaks);
    return json_pack("{so so so so}", "streaks", streaks, "cursor", json_count(page.next_cursor),
                     "count", json_count(timeline->count), "forgotten",
                     timeline->forgotten_until ? json_date(scheduler, timeline->forgotten_until)
                                               : json_null());
}

/* ---- Links ---- */

/* Thousands of links are of a few kinds, so each kind is spelled out once. Gives its place. */
static size_t kind_of_link(json_t *kinds, json_t *places, const struct link_report *report)
{
    char key[sizeof *report];
    snprintf(key, sizeof key, "%d %s %s", report->is_slow, report->transport, report->detail);
    if (!json_object_get(places, key)) {
        json_object_set_new_nocheck(places, key, json_count(json_array_size(kinds)));
        json_array_append_new(
            kinds, json_pack("{so so sb}", "transport", json_text(report->transport), "detail",
                             json_text(report->detail), "is_slow", report->is_slow));
    }
    return json_integer_value(json_object_get(places, key));
}

/* In bytes a second: as the scheduler has learned it from large transfers, else the mean of all. */
static uint64_t speed_of(const struct worker *worker, const struct flow *flow)
{
    const struct speed *recent = map_get(&worker->speeds, flow->source);
    struct speed speed = recent && recent->bytes > 0
                             ? *recent
                             : (struct speed){(double)flow->bytes, (double)flow->time};
    return (uint64_t)(speed.bytes / speed.time * SECOND);
}

static void append_counts(json_t *array, uint64_t first, uint64_t second)
{
    json_array_append_new(array, json_count(first));
    json_array_append_new(array, json_count(second));
}

json_t *view_links(const struct viewer *viewer, uint64_t first)
{
    json_t *rows = json_array(), *kinds = json_array(), *places = json_object();
    size_t place = 0, pairs = 0, next = 0;
    list_each(worker, &viewer->scheduler->workers->joined, struct worker, entry) {
        if (place++ < first)
            continue;
        if (pairs >= LINK_PAGE) {
            next = place - 1;
            break;
        }
        json_t *dialled = json_array(), *fetched = json_array();
        map_each(report, &worker->peer.links, struct link_report)
            append_counts(dialled, report->to, kind_of_link(kinds, places, report));
        map_each(flow, &worker->stats->flows, struct flow) {
            append_counts(fetched, flow->source, flow->bytes);
            json_array_append_new(fetched, json_count(speed_of(worker, flow)));
        }
        json_array_append_new(rows, json_pack("{so so so}", "id", json_count(worker->peer.id),
                                              "dialled", dialled, "fetched", fetched));
        pairs += worker->peer.links.count + worker->stats->flows.count;
    }
    json_decref(places);
    return json_pack("{so so so}", "rows", rows, "kinds", kinds, "next", json_count(next));
}
