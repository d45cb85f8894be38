/*
 * `treadle trace`, which writes the scheduler's timeline in the Trace Event Format, for Perfetto.
 *
 * That format knows processes and threads. Each worker appears as a process, and its threads are
 * tracks for tasks, for the CPU tasks of a GPU worker, for transfers and for spills. A worker gets
 * as many tracks of each kind as it takes for no two intervals on a track to overlap.
 */
#include "client/cli/base/cli.h"
#include "client/cli/base/cli_error.h"
#include "client/cli/base/control.h"
#include "client/cli/jobs/job_summary.h"
#include "client/cli/ui/print.h"
#include "common/base/map.h"
#include "common/base/must.h"
#include "common/text/safe_text.h"
#include "proto/messages/activity.h"

#include <inttypes.h>
#include <unistd.h>

enum track_kind {
    TRACK_TASKS,
    TRACK_CPU_TASKS,
    TRACK_TRANSFERS,
    TRACK_SPILLS,
    TRACK_KIND_COUNT
};

static const char *const track_names[TRACK_KIND_COUNT] = {
    [TRACK_TASKS] = "tasks",
    [TRACK_CPU_TASKS] = "CPU tasks",
    [TRACK_TRANSFERS] = "transfers",
    [TRACK_SPILLS] = "spills",
};

/* Each kind of track has a range of so many thread ids. */
enum {
    THREAD_IDS_PER_KIND = 100000
};

/* For each track of one kind, the time at which its latest interval ends. */
typedef VEC(uint64_t) track_ends;

struct worker_tracks {
    track_ends ends[TRACK_KIND_COUNT];
};

struct trace {
    FILE *out;
    /* The date of time 0. Microseconds since 1970 would leave no digits for their fractions. */
    uint64_t origin;
    struct map workers;            /* struct worker_tracks, by the worker's id */
    struct msg_timeline_page page; /* the header of the latest page */
    size_t event_count, interval_count;
};

/* ---- Events ---- */

/* Takes over the caller's reference to the event. */
static void write_event(struct trace *trace, json_t *event)
{
    char *text = json_dumps(event, JSON_COMPACT | JSON_REAL_PRECISION(PRINT_JSON_DIGITS));
    must(text != NULL);
    fprintf(trace->out, "%s\n%s", trace->event_count > 0 ? "," : "", text);
    trace->event_count++;
    free(text);
    json_decref(event);
}

/* Writes a metadata event, whose `event_name` is "process_name" or "thread_name". */
static void write_name(struct trace *trace, const char *event_name, uint64_t worker,
                       uint64_t thread_id, const char *name)
{
    json_t *args = json_object();
    json_object_set_new(args, "name", json_text(name));
    json_t *event = json_object();
    json_object_set_new(event, "ph", json_string("M"));
    json_object_set_new(event, "name", json_string(event_name));
    json_object_set_new(event, "pid", json_count(worker));
    json_object_set_new(event, "tid", json_count(thread_id));
    json_object_set_new(event, "args", args);
    write_event(trace, event);
}

/* ---- Tracks ---- */

static struct worker_tracks *find_or_add_worker(struct trace *trace,
                                                const struct msg_interval *interval)
{
    struct worker_tracks *tracks = map_get(&trace->workers, interval->worker);
    if (tracks)
        return tracks;
    tracks = NEW(struct worker_tracks);
    must(map_put(&trace->workers, interval->worker, tracks));
    const char *name = *interval->worker_name ? interval->worker_name : "a worker that has left";
    write_name(trace, "process_name", interval->worker, 0, name);
    return tracks;
}

static enum track_kind track_kind_of(const struct msg_interval *interval)
{
    if (is_attempt(interval->activity))
        return interval->is_cpu_task ? TRACK_CPU_TASKS : TRACK_TASKS;
    return interval->activity == ACTIVITY_TRANSFER ? TRACK_TRANSFERS : TRACK_SPILLS;
}

/*
 * Of the tracks that are free at `start`, returns the one that has become free last; or the number
 * of tracks if none is free. Intervals come in the order of their ends, so one that comes later may
 * start earlier, and the tracks that have been free for longer are left for such intervals.
 */
static size_t find_free_track(const track_ends *ends, uint64_t start)
{
    size_t none = ends->count, best = none;
    for (size_t i = 0; i < ends->count; i++) {
        if (ends->items[i] > start)
            continue;
        if (best == none || ends->items[i] > ends->items[best])
            best = i;
    }
    return best;
}

/* Puts the interval on a free track or on a new track, and returns that track's thread id. */
static uint64_t assign_track(struct trace *trace, const struct msg_interval *interval)
{
    enum track_kind kind = track_kind_of(interval);
    track_ends *ends = &find_or_add_worker(trace, interval)->ends[kind];
    size_t track = find_free_track(ends, interval->start);
    uint64_t thread_id = (kind + 1) * (uint64_t)THREAD_IDS_PER_KIND + track;
    if (track == ends->count) {
        must(vec_push(ends, 0));
        write_name(trace, "thread_name", interval->worker, thread_id, track_names[kind]);
    }
    ends->items[track] = interval->start + interval->duration;
    return thread_id;
}

static void free_tracks(struct trace *trace)
{
    map_each(tracks, &trace->workers, struct worker_tracks) {
        for (size_t kind = 0; kind < TRACK_KIND_COUNT; kind++)
            vec_free(&tracks->ends[kind]);
        free(tracks);
    }
    map_free(&trace->workers);
}

/* ---- Intervals ---- */

static const char *label_of(const struct msg_interval *interval)
{
    if (!is_attempt(interval->activity))
        return activity_name(interval->activity);
    return *interval->category ? interval->category : "task";
}

static json_t *details_of(const struct msg_interval *interval)
{
    json_t *details = json_object();
    if (is_attempt(interval->activity)) {
        json_object_set_new(details, "task", json_text(interval->task));
        json_object_set_new(details, "outcome", json_string(activity_name(interval->activity)));
        return details;
    }
    json_object_set_new(details, "buffer", json_text(interval->task));
    json_object_set_new(details, "bytes", json_count(interval->size));
    if (interval->activity == ACTIVITY_TRANSFER) {
        const char *source = *interval->source ? interval->source : "a client";
        json_object_set_new(details, "from", json_text(source));
    }
    return details;
}

/* Writes a complete event, which has both a start and a duration, in microseconds. */
static void write_interval(struct trace *trace, const struct msg_interval *interval)
{
    uint64_t thread_id = assign_track(trace, interval);
    uint64_t start = interval->start - min_u64(interval->start, trace->origin);
    const char *category = is_attempt(interval->activity) ? "task" : "buffer";
    json_t *event = json_object();
    json_object_set_new(event, "ph", json_string("X"));
    json_object_set_new(event, "name", json_text(label_of(interval)));
    json_object_set_new(event, "cat", json_string(category));
    json_object_set_new(event, "pid", json_count(interval->worker));
    json_object_set_new(event, "tid", json_count(thread_id));
    json_object_set_new(event, "ts", json_real((double)start / MICROSECOND));
    json_object_set_new(event, "dur", json_real((double)interval->duration / MICROSECOND));
    json_object_set_new(event, "args", details_of(interval));
    write_event(trace, event);
    trace->interval_count++;
}

/* Skips what it does not know, such as an activity of a later release. */
static bool on_timeline_message(void *context, const struct message *message, struct error *err)
{
    (void)err;
    struct trace *trace = context;
    if (message->type == MSG_timeline_page) {
        trace->page = message->timeline_page;
        if (trace->origin == 0) /* no job was named, so time counts from the scheduler's start */
            trace->origin = trace->page.started_at;
    } else if (message->type == MSG_interval && message->interval.activity < ACTIVITY_COUNT) {
        write_interval(trace, &message->interval);
    }
    return true;
}

/* A `job` of 0 means all jobs and clients. */
static bool write_trace(struct trace *trace, treadle_client *client, uint64_t job,
                        struct error *err)
{
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", trace->out);
    /* The timeline may grow faster than it is read, so the trace ends where it did at first. */
    uint64_t end = UINT64_MAX;
    while (trace->page.cursor < end) {
        struct msg_read_timeline query = {.job = job, .cursor = trace->page.cursor};
        if (!control_query(client, MSG_read_timeline, &query, &query.request, on_timeline_message,
                           trace, err))
            return false;
        end = min_u64(end, trace->page.count);
    }
    fprintf(trace->out, "\n],\"otherData\":{\"origin\":\"%" PRIu64 ".%09" PRIu64 "\"}}\n",
            trace->origin / SECOND, trace->origin % SECOND);
    return true;
}

/* ---- The subcommand ---- */

static bool write_to_stdout(struct trace *trace, treadle_client *client, uint64_t job,
                            struct error *err)
{
    if (isatty(STDOUT_FILENO))
        return fail(err, TREADLE_INVALID, "a trace is not for a terminal; add -o trace.json");
    trace->out = stdout;
    return write_trace(trace, client, job, err);
}

static bool write_to_file(struct trace *trace, const char *path, treadle_client *client,
                          uint64_t job, struct error *err)
{
    trace->out = fopen(path, "we");
    if (!trace->out)
        return fail_errno(err, "cannot write %s", path);
    bool ok = write_trace(trace, client, job, err);
    bool has_write_error = ferror(trace->out);
    bool has_close_error = fclose(trace->out) != 0;
    if (ok && (has_write_error || has_close_error))
        return fail_errno(err, "cannot write %s", path);
    return ok;
}

static void warn_of_gaps(const struct trace *trace, const struct job_summary *job)
{
    if (trace->page.forgotten_until > job->submitted_at)
        fputs("treadle: the start may be missing; the scheduler's timeline-limit keeps no more\n",
              stderr);
    else if (job->id != 0 && job->submitted_at < trace->page.started_at)
        fputs("treadle: what ran before the scheduler's restart is missing\n", stderr);
    else if (trace->interval_count == 0)
        fputs("treadle: no task has ended yet, so the trace is empty\n", stderr);
}

static int trace_main(struct cli *cli)
{
    struct error err;
    if (!cli_connect_for_control(cli, &err))
        return cli_error_report(&err);
    struct job_summary job = {0}; /* it stays zeroed if no job is named */
    const char *job_word = cli_operand(cli, 0);
    if (job_word && !job_summary_find(cli->client, job_word, &job, &err))
        return cli_error_report(&err);

    struct trace trace = {.origin = job.submitted_at};
    const char *path = cli_option(cli, "output");
    bool ok = path ? write_to_file(&trace, path, cli->client, job.id, &err)
                   : write_to_stdout(&trace, cli->client, job.id, &err);
    if (ok)
        warn_of_gaps(&trace, &job);
    free_tracks(&trace);
    return ok ? EXIT_SUCCESS : cli_error_report(&err);
}

const struct subcommand trace_command = {
    .name = "trace",
    .operands = "[ID]",
    .max_operands = 1,
    .summary = "write a job's timeline, for Perfetto",
    .description =
        "Writes when and where a job's tasks ran, with its transfers and spills, as JSON\n"
        "that Perfetto opens. With no ID, it writes all that the scheduler has kept,\n"
        "which includes the tasks of C and Python programs. An ID may be 'last'.\n",
    .examples = "  treadle trace 3 -o sweep.json\n"
                "  treadle trace | gzip >everything.json.gz\n",
    .options =
        (const struct subcommand_option[]){
            {"output", "FILE", "write there, and not to standard output", .letter = 'o'},
            {0},
        },
    .run = trace_main,
};
