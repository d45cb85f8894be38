/*
 * In Prometheus's text format, a metric is a heading followed by its *samples*. Each sample is a
 * line with a value, and with labels that tell it from the metric's other samples. Every name gets
 * the prefix "treadle_" as it is written.
 */
#include "scheduler/views/metrics.h"

#include "common/base/must.h"
#include "common/config/settings.h"
#include "common/text/safe_text.h"
#include "common/text/units.h"
#include "proto/messages/activity.h"
#include "proto/messages/step_state.h"
#include "scheduler/core/handlers/link_reports.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/host_survey.h"
#include "scheduler/core/monitor/records.h"

#include <math.h>

/* ---- The format ---- */

/* A metric whose name ends in "_total" is a counter, and any other is a gauge. */
static void write_heading(FILE *out, const char *name, const char *help)
{
    const char *suffix = strrchr(name, '_');
    const char *type = suffix && strcmp(suffix, "_total") == 0 ? "counter" : "gauge";
    fprintf(out, "# HELP treadle_%s %s\n# TYPE treadle_%s %s\n", name, help, name, type);
}

static void write_label(FILE *out, const char *key, const char *value)
{
    char *safe = printable_copy(value);
    fprintf(out, "%s=\"", key);
    for (const char *c = safe; *c; c++) {
        if (*c == '"' || *c == '\\')
            fputc('\\', out);
        fputc(*c, out);
    }
    fputc('"', out);
    free(safe);
}

/* `labels` has keys and values in turn, up to the first key that is NULL. */
static void write_sample(FILE *out, const char *name, double value, const char *const *labels)
{
    fprintf(out, "treadle_%s", name);
    for (size_t i = 0; labels[i]; i += 2) {
        fputc(i == 0 ? '{' : ',', out);
        write_label(out, labels[i], labels[i + 1]);
    }
    if (labels[0])
        fputc('}', out);
    fprintf(out, " %.15g\n", value);
}

/* WRITE_SAMPLE(out, "workers", 3, "state", "ready"). For a sample with no labels, pass NULL. */
#define WRITE_SAMPLE(out, name, value, ...) \
    write_sample(out, name, (double)(value), (const char *const[]){__VA_ARGS__, NULL})

/* Writes a whole metric that has one sample and no labels. */
static void write_plain_metric(FILE *out, const char *name, const char *help, double value)
{
    write_heading(out, name, help);
    WRITE_SAMPLE(out, name, value, NULL);
}

/* ---- The cluster ---- */

static void write_worker_counts(FILE *out, const struct scheduler *scheduler)
{
    static const char *const states[] = {"ready", "paused", "draining", "disconnected"};
    write_heading(out, "workers", "Workers that have joined.");
    for (size_t i = 0; i < COUNT_OF(states); i++) {
        size_t count = 0;
        list_each(worker, &scheduler->workers->joined, struct worker, entry) {
            if (strcmp(worker_state_name(worker), states[i]) == 0)
                count++;
        }
        WRITE_SAMPLE(out, "workers", count, "state", states[i]);
    }
    write_plain_metric(out, "workers_lost_total",
                       "Workers that have disconnected and not come back.",
                       (double)scheduler->monitor->lost_workers);
}

static void write_client_count(FILE *out, const struct scheduler *scheduler)
{
    size_t count = 0;
    map_each(peer, &scheduler->peers->by_id, struct peer) {
        if (peer->role == PROGRAM_CLIENT && peer->has_session)
            count++;
    }
    write_plain_metric(out, "clients", "Clients that have a session.", (double)count);
}

static void write_link_counts(FILE *out, const struct scheduler *scheduler)
{
    size_t fast_count = 0, slow_count = 0;
    map_each(peer, &scheduler->peers->by_id, struct peer) {
        if (peer->role != PROGRAM_WORKER)
            continue;
        map_each(report, &peer->links, struct link_report) {
            if (report->to == 0)
                continue; /* this is the worker's link to the scheduler */
            if (report->is_slow)
                slow_count++;
            else
                fast_count++;
        }
    }
    write_heading(out, "links", "Links between two workers.");
    WRITE_SAMPLE(out, "links", fast_count, "path", "fast");
    WRITE_SAMPLE(out, "links", slow_count, "path", "slow");
}

static void write_work_counts(FILE *out, const struct scheduler *scheduler)
{
    const struct job_table *jobs = scheduler->jobs;
    write_plain_metric(out, "jobs_unfinished", "Jobs that have not ended.",
                       (double)(jobs->by_number.count - jobs->ended_count));
    write_plain_metric(out, "tasks_unfinished",
                       "Tasks and puts that have been submitted and not ended.",
                       (double)scheduler->tasks->open_count);
    write_heading(out, "tasks_total", "Tasks that have ended.");
    for (enum step_state state = STEP_SUCCEEDED; state < STEP_STATE_COUNT; state++)
        WRITE_SAMPLE(out, "tasks_total", scheduler->monitor->outcomes[state], "outcome",
                     step_state_name(state));
    write_plain_metric(out, "buffers", "Buffers that are wanted, whether they exist yet or not.",
                       (double)scheduler->tasks->buffers.count);
}

/* Each bucket of a Prometheus histogram counts all the attempts up to its bound. */
static void write_duration_histogram(FILE *out, const struct monitor *monitor)
{
    fputs("# HELP treadle_attempt_duration_seconds For how long tries at tasks have run.\n"
          "# TYPE treadle_attempt_duration_seconds histogram\n",
          out);
    uint64_t count = 0, bound = SHORTEST_BUCKET;
    for (size_t i = 0; i < BUCKET_COUNT; i++) {
        char bound_text[16] = "+Inf";
        if (i < BUCKET_COUNT - 1)
            snprintf(bound_text, sizeof bound_text, "%g", in_seconds(bound));
        count += monitor->durations[i];
        WRITE_SAMPLE(out, "attempt_duration_seconds_bucket", count, "le", bound_text);
        bound *= 10;
    }
    WRITE_SAMPLE(out, "attempt_duration_seconds_sum", in_seconds(monitor->total_duration), NULL);
    WRITE_SAMPLE(out, "attempt_duration_seconds_count", count, NULL);
}

/* ---- Each host ---- */

static const struct host_metric {
    const char *name, *help;
    size_t offset; /* of a number in struct msg_host_info */
} host_metrics[] = {
    {"host_cpus", "The cores that tasks may hold.", offsetof(struct msg_host_info, cpus)},
    {"host_held_cpus", "The cores that tasks hold.", offsetof(struct msg_host_info, held_cpus)},
    {"host_memory_bytes", "The RAM that tasks may hold.", offsetof(struct msg_host_info, memory)},
    {"host_held_memory_bytes", "The RAM that tasks hold, whether or not they use it.",
     offsetof(struct msg_host_info, held_memory)},
    {"host_disk_limit_bytes", "The most that its workers may spill to disk.",
     offsetof(struct msg_host_info, disk_limit)},
    {"host_disk_bytes", "What its workers have on disk.",
     offsetof(struct msg_host_info, disk_bytes)},
};

static void write_host_metrics(FILE *out, const struct scheduler *scheduler)
{
    struct host_survey survey = host_survey_take(scheduler);
    for (size_t i = 0; i < COUNT_OF(host_metrics); i++) {
        const struct host_metric *metric = &host_metrics[i];
        write_heading(out, metric->name, metric->help);
        vec_each(host, &survey.hosts) {
            const uint64_t *value = (const void *)((const char *)host + metric->offset);
            WRITE_SAMPLE(out, metric->name, *value, "host", host->name, "allocation",
                         host->allocation);
        }
    }
    host_survey_free(&survey);
}

/* ---- Each worker ---- */

struct worker_sample {
    const char *name;
    const char *help; /* NULL if the sample belongs to the same metric as the one before it */
    struct {
        const char *key, *value;
    } label;      /* besides the worker's name; its key is NULL if there is none */
    double value; /* NAN if it is not known */
};

enum {
    WORKER_SAMPLE_COUNT = 25
};

struct worker_samples {
    const char *worker_name;
    struct worker_sample items[WORKER_SAMPLE_COUNT];
};

static struct worker_samples sample_worker(const struct viewer *viewer, const struct worker *worker)
{
    const uint64_t *amounts = worker->stats->amounts;
    const struct msg_usage *usage = &worker->usage;
    const struct msg_gpu_usage *gpu = &worker->gpu;
    const struct worker_sample items[] = {
        {.name = "worker_tasks",
         .help = "Tasks that it has been given, running or not.",
         .value = (double)worker->attempt_count},

        {.name = "worker_attempts_total",
         .help = "Tries at tasks that have ended there.",
         .label = {"outcome", "succeeded"},
         .value = (double)amounts[ACTIVITY_SUCCEEDED]},
        {.name = "worker_attempts_total",
         .label = {"outcome", "failed"},
         .value = (double)amounts[ACTIVITY_FAILED]},
        {.name = "worker_attempts_total",
         .label = {"outcome", "stopped"},
         .value = (double)amounts[ACTIVITY_STOPPED]},

        {.name = "worker_busy_seconds_total",
         .help = "The time of those tries, each by its share, but for a GPU worker's CPU tasks.",
         .value = in_seconds(worker->stats->busy.device)},

        {.name = "worker_cpu_tasks",
         .help = "Of its tasks, those that are for its cores, beside its GPU's work.",
         .value = worker->is_gpu ? (double)worker->cpu_attempt_count : NAN},

        {.name = "worker_cpu_busy_seconds_total",
         .help = "The time of the tries at such tasks, each by the cores that it held.",
         .value = worker->is_gpu ? in_seconds(worker->stats->busy.cores) : NAN},

        {.name = "worker_memory_limit_bytes",
         .help = "The most that its pool may take.",
         .value = (double)worker->memory_limit},

        {.name = "worker_host_limit_bytes",
         .help = "The most that it may keep in host memory.",
         .value = (double)worker->host_limit},

        {.name = "worker_memory_bytes",
         .help = "What its buffers take.",
         .label = {"tier", "pool"},
         .value = (double)usage->buffer_bytes},
        {.name = "worker_memory_bytes",
         .label = {"tier", "host"},
         .value = (double)usage->host_bytes},
        {.name = "worker_memory_bytes",
         .label = {"tier", "disk"},
         .value = (double)usage->disk_bytes},

        {.name = "worker_received_bytes_total",
         .help = "What it has fetched from workers and clients.",
         .value = (double)amounts[ACTIVITY_TRANSFER]},

        {.name = "worker_spilled_bytes_total",
         .help = "What it has moved down to a tier.",
         .label = {"tier", "host"},
         .value = (double)amounts[ACTIVITY_SPILL_TO_HOST]},
        {.name = "worker_spilled_bytes_total",
         .label = {"tier", "disk"},
         .value = (double)amounts[ACTIVITY_SPILL_TO_DISK]},

        {.name = "worker_reloaded_bytes_total",
         .help = "What it has moved back into its pool.",
         .value = (double)amounts[ACTIVITY_RELOAD]},

        {.name = "worker_heartbeat_age_seconds",
         .help = "How long ago it was last heard from.",
         .value = in_seconds(viewer->peer_silence(viewer, worker->peer.id))},

        {.name = "worker_gpu_load_ratio",
         .help = "The part of the time in which its GPU runs any kernel.",
         .value = gpu->has_load ? (double)gpu->load / 100 : NAN},

        {.name = "worker_gpu_used_bytes",
         .help = "Its GPU's memory that any process holds.",
         .value = gpu->total_bytes ? (double)gpu->used_bytes : NAN},

        {.name = "worker_gpu_held_bytes",
         .help = "Its GPU's used memory, by who holds it.",
         .label = {"holder", "pool"},
         .value = gpu->total_bytes ? (double)gpu->pool_bytes : NAN},
        {.name = "worker_gpu_held_bytes",
         .label = {"holder", "context"},
         .value = gpu->is_attributed ? (double)gpu->context_bytes : NAN},
        {.name = "worker_gpu_held_bytes",
         .label = {"holder", "executors"},
         .value = gpu->is_attributed ? (double)gpu->executor_bytes : NAN},
        {.name = "worker_gpu_held_bytes",
         .label = {"holder", "others"},
         .value = gpu->is_attributed ? (double)gpu->other_bytes : NAN},
        {.name = "worker_gpu_held_bytes",
         .label = {"holder", "unattributed"},
         .value = gpu->total_bytes && !gpu->is_attributed ? (double)gpu->unattributed_bytes : NAN},

        {.name = "worker_gpu_capacity_bytes",
         .help = "All of its GPU's memory.",
         .value = gpu->total_bytes ? (double)gpu->total_bytes : NAN},
    };
    _Static_assert(COUNT_OF(items) == WORKER_SAMPLE_COUNT, "update WORKER_SAMPLE_COUNT");

    struct worker_samples samples = {.worker_name = worker->peer.name};
    memcpy(samples.items, items, sizeof items);
    return samples;
}

static void write_worker_metrics(FILE *out, const struct viewer *viewer)
{
    VEC(struct worker_samples) workers = {0};
    write_heading(out, "worker_info", "Where a worker is. Always 1.");
    list_each(worker, &viewer->scheduler->workers->joined, struct worker, entry) {
        WRITE_SAMPLE(out, "worker_info", 1, "worker", worker->peer.name, "host", worker->host->name,
                     "device", worker->device);
        must(vec_push(&workers, sample_worker(viewer, worker)));
    }

    /* The format wants all of a metric's samples together, so the workers are the inner loop. */
    for (size_t i = 0; i < WORKER_SAMPLE_COUNT; i++) {
        vec_each(samples, &workers) {
            const struct worker_sample *sample = &samples->items[i];
            bool is_first_worker = samples == workers.items;
            if (is_first_worker && sample->help)
                write_heading(out, sample->name, sample->help);
            if (!isnan(sample->value))
                WRITE_SAMPLE(out, sample->name, sample->value, "worker", samples->worker_name,
                             sample->label.key, sample->label.value);
        }
    }
    vec_free(&workers);
}

/* ---- The whole ---- */

void metrics_write(const struct viewer *viewer, FILE *out)
{
    const struct scheduler *scheduler = viewer->scheduler;
    write_heading(out, "build_info", "The scheduler's version. Always 1.");
    WRITE_SAMPLE(out, "build_info", 1, "version", TREADLE_VERSION);
    write_plain_metric(out, "start_time_seconds", "When the scheduler started, since 1970.",
                       in_seconds(scheduler->options.started_at + scheduler->options.date_offset));
    write_plain_metric(out, "journal_failing", "1 while the journal cannot be written.",
                       scheduler->journal_log->problem ? 1 : 0);
    write_worker_counts(out, scheduler);
    write_client_count(out, scheduler);
    write_link_counts(out, scheduler);
    write_work_counts(out, scheduler);
    write_duration_histogram(out, scheduler->monitor);
    write_host_metrics(out, scheduler);
    write_worker_metrics(out, viewer);
}
