/* A worker's name and place come from the monitor's record, which outlasts the worker. */
#include "scheduler/views/workers_view.h"

#include "common/text/text_stream.h"
#include "proto/messages/activity.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/host_survey.h"
#include "scheduler/core/monitor/records.h"
#include "scheduler/core/monitor/roster.h"
#include "scheduler/core/monitor/running.h"
#include "scheduler/core/monitor/task_title.h"
#include "scheduler/core/monitor/worker_stats.h"
#include "scheduler/core/policy/availability.h"
#include "scheduler/views/json_values.h"

#include <stdio.h>

/* The most departed workers that are shown. */
enum {
    DEPARTED_LIMIT = 256
};

/* Returns an object with the keys that present and departed workers have in common. */
static json_t *identity_to_json(const struct worker_stats *stats, const char *state)
{
    json_t *object = json_object();
    json_object_set_new(object, "id", json_count(stats->id));
    json_object_set_new(object, "name", json_text(stats->name));
    json_object_set_new(object, "host", json_text(stats->host_name));
    json_object_set_new(object, "device", json_text(stats->device));
    json_object_set_new(object, "state", json_string(state));
    return object;
}

/* Why the worker is getting no tasks, or "". */
static json_t *unavailability_to_json(const struct worker *worker)
{
    char reason[512];
    FILE *out = text_open(reason, sizeof reason);
    availability_explain(out, worker);
    fclose(out);
    return json_text(reason);
}

static json_t *running_to_json(const struct scheduler *scheduler, const struct worker *worker)
{
    json_t *array = json_array();
    running_list all = running_on(worker);
    vec_each(running, &all) {
        const struct attempt *attempt = running->attempt;
        struct task_title title =
            task_title(scheduler, attempt->first_output, task_label(attempt->task));
        json_t *object = json_object();
        json_object_set_new(object, "group", json_text(title.category));
        json_object_set_new(object, "task", json_text(title.text));
        json_object_set_new(object, "start", json_date(scheduler, running->since));
        json_object_set_new(object, "is_cpu_task", json_boolean(attempt->is_cpu_task));
        json_array_append_new(array, object);
    }
    vec_free(&all);
    return array;
}

/* Returns JSON's null if the worker has reported nothing about a GPU. */
static json_t *gpu_to_json(const struct msg_gpu_usage *gpu)
{
    if (gpu->total_bytes == 0)
        return json_null();
    json_t *object = json_object();
    json_object_set_new(object, "load", json_count_if(gpu->has_load, gpu->load));
    json_object_set_new(object, "used", json_count(gpu->used_bytes));
    json_object_set_new(object, "total", json_count(gpu->total_bytes));
    json_object_set_new(object, "free", json_count(gpu->free_bytes));
    json_object_set_new(object, "pool", json_count(gpu->pool_bytes));
    bool is_attributed = gpu->is_attributed;
    json_object_set_new(object, "context", json_count_if(is_attributed, gpu->context_bytes));
    json_object_set_new(object, "executors", json_count_if(is_attributed, gpu->executor_bytes));
    json_object_set_new(object, "others", json_count_if(is_attributed, gpu->other_bytes));
    json_object_set_new(object, "unattributed",
                        json_count_if(!is_attributed, gpu->unattributed_bytes));
    return object;
}

static json_t *memory_to_json(const struct worker *worker)
{
    json_t *object = json_object();
    json_object_set_new(object, "limit", json_count(worker->memory_limit));
    json_object_set_new(object, "pool", json_count(worker->usage.buffer_bytes));
    json_object_set_new(object, "host", json_count(worker->usage.host_bytes));
    json_object_set_new(object, "host_limit", json_count(worker->host_limit));
    json_object_set_new(object, "disk", json_count(worker->usage.disk_bytes));
    return object;
}

static json_t *worker_to_json(const struct viewer *viewer, const struct worker *worker,
                              size_t host_index)
{
    /* Even an idle worker sends a heartbeat in every third of the timeout. */
    uint64_t silence = viewer->peer_silence(viewer, worker->peer.id);
    bool is_late = silence > viewer->heartbeat_timeout / 2;
    struct busy_times busy = worker_stats_busy_times(worker, viewer->now);

    json_t *object = identity_to_json(worker->stats, worker_state_name(worker));
    json_object_set_new(object, "cpus", json_count(host_survey_cpus_of(worker)));
    json_object_set_new(object, "host_index", json_count(host_index));
    json_object_set_new(object, "reason", unavailability_to_json(worker));
    json_object_set_new(object, "problem", json_text(worker->problem));
    json_object_set_new(object, "silence", json_microseconds(silence));
    json_object_set_new(object, "is_late", json_boolean(is_late));
    json_object_set_new(object, "assigned", json_count(roster_task_count_on(worker)));
    json_object_set_new(object, "waiting", json_count(worker->waiter_count));
    json_object_set_new(object, "amounts", json_counts(worker->stats->amounts, ACTIVITY_COUNT));
    json_object_set_new(object, "cpu_busy", json_microseconds(busy.cores));
    json_object_set_new(object, "busy", json_microseconds(busy.device));
    json_object_set_new(object, "running", running_to_json(viewer->scheduler, worker));
    json_object_set_new(object, "gpu", gpu_to_json(&worker->gpu));
    json_object_set_new(object, "memory", memory_to_json(worker));
    return object;
}

static json_t *host_to_json(const struct msg_host_info *host)
{
    json_t *object = json_object();
    json_object_set_new(object, "name", json_text(host->name));
    json_object_set_new(object, "allocation", json_text(host->allocation));
    json_object_set_new(object, "worker_count", json_count(host->worker_count));
    json_object_set_new(object, "cpus", json_count(host->cpus));
    json_object_set_new(object, "held_cpus", json_count(host->held_cpus));
    json_object_set_new(object, "memory", json_count(host->memory));
    json_object_set_new(object, "held_memory", json_count(host->held_memory));
    json_object_set_new(object, "disk_limit", json_count(host->disk_limit));
    json_object_set_new(object, "disk", json_count(host->disk_bytes));
    return object;
}

static json_t *departed_to_json(const struct scheduler *scheduler)
{
    json_t *array = json_array();
    size_t remaining = scheduler->monitor->departed_count;
    list_each(stats, &scheduler->monitor->departed, struct worker_stats, entry) {
        if (remaining <= DEPARTED_LIMIT) {
            json_t *object = identity_to_json(stats, stats->was_lost ? "lost" : "left");
            json_object_set_new(object, "left_at", json_date(scheduler, stats->left_at));
            json_array_append_new(array, object);
        }
        remaining--;
    }
    return array;
}

void workers_view_add(json_t *overview, const struct viewer *viewer)
{
    struct host_survey survey = host_survey_take(viewer->scheduler);
    json_t *hosts = json_array(), *workers = json_array();
    vec_each(host, &survey.hosts)
        json_array_append_new(hosts, host_to_json(host));
    list_each(worker, &viewer->scheduler->workers->joined, struct worker, entry) {
        size_t host_index = host_survey_index(&survey, worker);
        json_array_append_new(workers, worker_to_json(viewer, worker, host_index));
    }
    host_survey_free(&survey);
    json_object_set_new(overview, "hosts", hosts);
    json_object_set_new(overview, "workers", workers);
    json_object_set_new(overview, "departed", departed_to_json(viewer->scheduler));
}
