/* This file has the totals, the health and the failures. Two other views add the larger parts. */
#include "scheduler/views/overview.h"

#include "proto/messages/activity.h"
#include "proto/messages/step_state.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/records.h"
#include "scheduler/core/monitor/roster.h"
#include "scheduler/views/actors_view.h"
#include "scheduler/views/json_values.h"
#include "scheduler/views/progress_view.h"
#include "scheduler/views/workers_view.h"

/* ---- Health ---- */

bool overview_is_healthy(const struct viewer *viewer)
{
    return viewer->scheduler->journal_log->problem == NULL;
}

static const char *health_status(const struct viewer *viewer)
{
    if (!overview_is_healthy(viewer))
        return "failing";
    return viewer->scheduler->phase == PHASE_RUNNING ? "ok" : "recovering";
}

json_t *overview_health_to_json(const struct viewer *viewer)
{
    const char *problem = viewer->scheduler->journal_log->problem;
    json_t *health = json_object();
    json_object_set_new(health, "status", json_string(health_status(viewer)));
    json_object_set_new(health, "reason", json_text(problem ? problem : ""));
    json_object_set_new(health, "workers", json_count(viewer->scheduler->workers->count));
    return health;
}

/* ---- Failures ---- */

static json_t *incident_to_json(const struct scheduler *scheduler, const struct incident *incident)
{
    static const char *const kind_names[] = {
        [INCIDENT_TASK_FAILED] = "failed",
        [INCIDENT_TASK_RETRIED] = "retried",
        [INCIDENT_WORKER_LOST] = "lost",
    };
    json_t *object = json_object();
    json_object_set_new(object, "kind", json_string(kind_names[incident->kind]));
    json_object_set_new(object, "date", json_date(scheduler, incident->time));
    json_object_set_new(object, "count", json_count(incident->count));
    json_object_set_new(object, "job", json_count(incident->job));
    json_object_set_new(object, "owner", json_text(incident->owner));
    json_object_set_new(object, "task", json_text(incident->task));
    json_object_set_new(object, "worker", json_text(incident->worker));
    json_object_set_new(object, "message", json_text(incident->message));
    return object;
}

/* The array has the newest first. */
static json_t *incidents_to_json(const struct scheduler *scheduler)
{
    json_t *array = json_array();
    list_each(incident, &scheduler->monitor->incidents, struct incident, entry)
        json_array_insert_new(array, 0, incident_to_json(scheduler, incident));
    return array;
}

/* ---- The whole ---- */

json_t *overview_to_json(const struct viewer *viewer)
{
    const struct scheduler *scheduler = viewer->scheduler;
    const struct monitor *monitor = scheduler->monitor;
    json_t *object = json_object();
    json_object_set_new(object, "version", json_string(TREADLE_VERSION));
    json_object_set_new(object, "now", json_date(scheduler, viewer->now));
    json_object_set_new(object, "started_at", json_date(scheduler, scheduler->options.started_at));
    json_object_set_new(object, "health", overview_health_to_json(viewer));
    json_object_set_new(object, "unfinished", json_count(roster_task_count(scheduler)));
    json_object_set_new(object, "outcomes", json_counts(monitor->outcomes, STEP_STATE_COUNT));
    json_object_set_new(object, "amounts", json_counts(monitor->amounts, ACTIVITY_COUNT));
    workers_view_add(object, viewer);
    actors_view_add(object, viewer);
    json_object_set_new(object, "incidents", incidents_to_json(scheduler));
    progress_view_add(object, viewer);
    return object;
}
