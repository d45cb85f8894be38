/* The metrics for Prometheus. Anyone may ask for them, so they name no job, task or client. */
#include "common/config/settings.h"
#include "common/text/safe_text.h"
#include "common/text/units.h"
#include "proto/messages/activity.h"
#include "scheduler/core/handlers/link_reports.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/records.h"
#include "scheduler/views/views.h"

#include <math.h>
#include <stdio.h>

/* ---- The format ---- */

static void put_heading(FILE *out, const char *name, const char *help)
{
    const char *suffix = strrchr(name, '_');
    const char *type = suffix && strcmp(suffix, "_total") == 0 ? "counter" : "gauge";
    fprintf(out, "# HELP treadle_%s %s\n# TYPE treadle_%s %s\n", name, help, name, type);
}

static void put_label_value(FILE *out, const char *value)
{
    char *safe = printable(value);
    for (const char *c = safe; *c; c++) {
        if (*c == '"' || *c == '\\')
            fputc('\\', out);
        fputc(*c, out);
    }
    free(safe);
}

/* `labels` is key, value, key, value..., and ends at the first NULL. */
static void put_sample(FILE *out, const char *name, double value, const char *const *labels)
{
    fprintf(out, "treadle_%s", name);
    for (size_t i = 0; labels[i]; i += 2) {
        fprintf(out, "%c%s=\"", i == 0 ? '{' : ',', labels[i]);
        put_label_value(out, labels[i + 1]);
        fputs(labels[i + 2] ? "\"" : "\"}", out);
    }
    fprintf(out, " %.15g\n", value);
}

#define PUT(out, name, value, ...) \
    put_sample(out, name, (double)(value), (const char *const[]){__VA_ARGS__, NULL})

static void put_single(FILE *out, const char *name, const char *help, double value)
{
    put_heading(out, name, help);
    PUT(out, name, value, NULL);
}

/* ---- The cluster ---- */

static void put_peers(FILE *out, const struct scheduler *scheduler)
{
    static const char *const states[] = {"ready", "paused", "draining", "disconnected"};
    put_heading(out, "workers", "Workers that have joined.");
    for (size_t i = 0; i < COUNT_OF(states); i++) {
        size_t count = 0;
        list_each(worker, &scheduler->workers->joined, struct worker, entry)
            count += strcmp(worker_state_name(worker), states[i]) == 0;
        PUT(out, "workers", count, "state", states[i]);
    }
    put_single(out, "workers_lost_total", "Workers that have disconnected and not come back.",
               (double)scheduler->monitor->lost_workers);

    size_t clients = 0, links[2] = {0};
    map_each(peer, &scheduler->peers->by_id, struct peer) {
        clients += peer->role == PROGRAM_CLIENT && peer->has_session;
        map_each(report, &peer->links, struct link_report)
            links[report->is_slow] += peer->role == PROGRAM_WORKER && report->to != 0;
    }
    put_single(out, "clients", "Clients that have a session.", (double)clients);
    put_heading(out, "links", "Links between two workers.");
    PUT(out, "links", links[false], "path", "fast");
    PUT(out, "links", links[true], "path", "slow");
}

static void put_durations(FILE *out, const struct monitor *monitor)
{
    fputs("# HELP treadle_attempt_duration_seconds For how long tries at tasks have run.\n"
          "# TYPE treadle_attempt_duration_seconds histogram\n",
          out);
    uint64_t count = 0, bound = SHORTEST_BUCKET;
    for (size_t i = 0; i < BUCKET_COUNT; i++, bound *= 10) {
        char text[16] = "+Inf";
        if (i < BUCKET_COUNT - 1)
            snprintf(text, sizeof text, "%g", in_seconds(bound));
        PUT(out, "attempt_duration_seconds_bucket", count += monitor->durations[i], "le", text);
    }
    PUT(out, "attempt_duration_seconds_sum", in_seconds(monitor->total_duration), NULL);
    PUT(out, "attempt_duration_seconds_count", count, NULL);
}

static void put_work(FILE *out, const struct scheduler *scheduler)
{
    const struct job_table *jobs = scheduler->jobs;
    put_single(out, "jobs_unfinished", "Jobs that have not ended.",
               (double)(jobs->by_number.count - jobs->ended_count));
    put_single(out, "tasks_unfinished", "Tasks and puts that have been submitted and not ended.",
               (double)scheduler->tasks->open_count);
    put_heading(out, "tasks_total", "Tasks that have ended.");
    for (enum step_state state = STEP_SUCCEEDED; state < STEP_STATE_COUNT; state++)
        PUT(out, "tasks_total", scheduler->monitor->outcomes[state], "outcome",
            step_state_name(state));
    put_single(out, "buffers", "Buffers that are wanted, whether they exist yet or not.",
               (double)scheduler->tasks->buffers.count);
    put_durations(out, scheduler->monitor);
}

/* ---- Each worker ---- */

struct worker_sample {
    const char *name, *help; /* with no help, it is another series of the metric before it */
    double value;            /* NAN if it is not known */
    const char *key, *label;
};

enum {
    WORKER_SAMPLE_COUNT = 17
};

struct worker_samples {
    const char *worker;
    struct worker_sample items[WORKER_SAMPLE_COUNT];
};

static struct worker_samples sample(const struct viewer *viewer, const struct worker *worker)
{
    const uint64_t *amounts = worker->stats->amounts;
    const struct msg_usage *usage = &worker->usage;
    const struct msg_gpu_usage *gpu = &worker->gpu;
    return (struct worker_samples){
        worker->peer.name,
        {
            {"worker_tasks", "Tasks that it has been given, running or not.",
             (double)worker->attempt_count},
            {"worker_attempts_total", "Tries at tasks that have ended there.",
             (double)amounts[ACTIVITY_SUCCEEDED], "outcome", "succeeded"},
            {"worker_attempts_total", NULL, (double)amounts[ACTIVITY_FAILED], "outcome", "failed"},
            {"worker_attempts_total", NULL, (double)amounts[ACTIVITY_STOPPED], "outcome",
             "stopped"},
            {"worker_busy_seconds_total",
             "The time of those tries, each by its share of the worker.",
             in_seconds(worker->stats->busy_time)},
            {"worker_memory_limit_bytes", "The most that its pool may take.",
             (double)worker->memory_limit},
            {"worker_memory_bytes", "What its buffers take.", (double)usage->buffer_bytes, "tier",
             "pool"},
            {"worker_memory_bytes", NULL, (double)usage->host_bytes, "tier", "host"},
            {"worker_memory_bytes", NULL, (double)usage->disk_bytes, "tier", "disk"},
            {"worker_received_bytes_total", "What it has fetched from workers and clients.",
             (double)amounts[ACTIVITY_TRANSFER]},
            {"worker_spilled_bytes_total", "What it has moved down to a tier.",
             (double)amounts[ACTIVITY_SPILL_TO_HOST], "tier", "host"},
            {"worker_spilled_bytes_total", NULL, (double)amounts[ACTIVITY_SPILL_TO_DISK], "tier",
             "disk"},
            {"worker_reloaded_bytes_total", "What it has moved back into its pool.",
             (double)amounts[ACTIVITY_RELOAD]},
            {"worker_heartbeat_age_seconds", "How long ago it was last heard from.",
             in_seconds(viewer->silence_of(viewer, worker->peer.id))},
            {"worker_gpu_load_ratio", "The part of the time in which its GPU runs any kernel.",
             gpu->has_load ? (double)gpu->load / 100 : NAN},
            {"worker_gpu_used_bytes", "Its GPU's memory that any process holds.",
             gpu->total_bytes ? (double)gpu->used_bytes : NAN},
            {"worker_gpu_capacity_bytes", "All of its GPU's memory.",
             gpu->total_bytes ? (double)gpu->total_bytes : NAN},
        }};
}

static void put_workers(FILE *out, const struct viewer *viewer)
{
    VEC(struct worker_samples) all = {0};
    put_heading(out, "worker_info", "Where a worker is. Always 1.");
    list_each(worker, &viewer->scheduler->workers->joined, struct worker, entry) {
        PUT(out, "worker_info", 1, "worker", worker->peer.name, "host", worker->host->name,
            "device", worker->device);
        must(vec_push(&all, sample(viewer, worker)));
    }
    for (size_t i = 0; i < WORKER_SAMPLE_COUNT; i++) {
        vec_each(samples, &all) {
            const struct worker_sample *one = &samples->items[i];
            if (one->help && samples == all.items)
                put_heading(out, one->name, one->help);
            if (!isnan(one->value))
                PUT(out, one->name, one->value, "worker", samples->worker, one->key, one->label);
        }
    }
    vec_free(&all);
}

void view_metrics(const struct viewer *viewer, FILE *out)
{
    const struct scheduler *scheduler = viewer->scheduler;
    put_heading(out, "build_info", "The scheduler's version. Always 1.");
    PUT(out, "build_info", 1, "version", TREADLE_VERSION);
    put_single(out, "start_time_seconds", "When the scheduler started, since 1970.",
               in_seconds(scheduler->options.started_at + scheduler->options.date_offset));
    put_single(out, "journal_failing", "1 while the journal cannot be written.",
               scheduler->journal_log->problem != NULL);
    put_peers(out, scheduler);
    put_work(out, scheduler);
    put_workers(out, viewer);
}
