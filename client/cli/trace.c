/*
 * Writes the timeline in the Trace Event Format, which Perfetto opens. A worker is a process there.
 * Its threads are lanes, as many of each kind as it takes for nothing in one to overlap.
 */
#include "client/cli/report.h"
#include "common/base/map.h"
#include "common/base/must.h"
#include "proto/messages/activity.h"

#include <inttypes.h>
#include <unistd.h>

enum lane_kind {
    TASK_LANE,
    TRANSFER_LANE,
    SPILL_LANE,
    LANE_KIND_COUNT
};

enum {
    LANES_OF_A_KIND = 100000 /* in threads' ids */
};

struct lanes {
    VEC(uint64_t) ends[LANE_KIND_COUNT]; /* of the latest interval in each */
};

struct trace {
    FILE *out;
    uint64_t origin; /* the date of time 0, since microseconds from 1970 leave no digits to spare */
    struct map workers; /* struct lanes */
    struct msg_timeline_page page;
    size_t event_count, interval_count;
};

/* Takes the reference. */
static void put_event(struct trace *trace, json_t *event)
{
    char *text = json_dumps(event, JSON_COMPACT | JSON_REAL_PRECISION(15));
    must(text != NULL);
    fprintf(trace->out, "%s\n%s", trace->event_count++ ? "," : "", text);
    free(text);
    json_decref(event);
}

static void put_name(struct trace *trace, const char *of_what, uint64_t worker, uint64_t thread,
                     const char *name)
{
    put_event(trace, json_pack("{ss ss so so s{so}}", "ph", "M", "name", of_what, "pid",
                               json_count(worker), "tid", json_count(thread), "args", "name",
                               json_text(name)));
}

/* ---- Lanes ---- */

static struct lanes *lanes_of(struct trace *trace, const struct msg_interval *interval)
{
    struct lanes *lanes = map_get(&trace->workers, interval->worker);
    if (!lanes) {
        must(map_put(&trace->workers, interval->worker, lanes = NEW(struct lanes)));
        put_name(trace, "process_name", interval->worker, 0,
                 *interval->worker_name ? interval->worker_name : "a worker that has left");
    }
    return lanes;
}

/* Intervals come as they end, so the lane that has only just become free is the one to take. */
static uint64_t thread_for(struct trace *trace, const struct msg_interval *interval)
{
    static const char *const names[] = {"tasks", "transfers", "spills"};
    enum lane_kind kind = is_attempt(interval->activity)            ? TASK_LANE
                          : interval->activity == ACTIVITY_TRANSFER ? TRANSFER_LANE
                                                                    : SPILL_LANE;
    __auto_type ends = &lanes_of(trace, interval)->ends[kind];
    size_t lane = ends->count;
    for (size_t i = 0; i < ends->count; i++)
        if (ends->items[i] <= interval->start &&
            (lane == ends->count || ends->items[i] > ends->items[lane]))
            lane = i;
    uint64_t thread = (kind + 1) * (uint64_t)LANES_OF_A_KIND + lane;
    if (lane == ends->count) {
        must(vec_push(ends, 0));
        put_name(trace, "thread_name", interval->worker, thread, names[kind]);
    }
    ends->items[lane] = interval->start + interval->duration;
    return thread;
}

static void free_lanes(struct trace *trace)
{
    map_each(lanes, &trace->workers, struct lanes) {
        for (size_t kind = 0; kind < LANE_KIND_COUNT; kind++)
            vec_free(&lanes->ends[kind]);
        free(lanes);
    }
    map_free(&trace->workers);
}

/* ---- Intervals ---- */

static json_t *details_of(const struct msg_interval *interval)
{
    if (is_attempt(interval->activity))
        return json_pack("{so ss}", "task", json_text(interval->task), "outcome",
                         activity_name(interval->activity));
    json_t *details = json_pack("{so so}", "buffer", json_text(interval->task), "bytes",
                                json_count(interval->size));
    if (interval->activity == ACTIVITY_TRANSFER)
        json_object_set_new(details, "from",
                            json_text(*interval->source ? interval->source : "a client"));
    return details;
}

static void put_interval(struct trace *trace, const struct msg_interval *interval)
{
    bool is_task = is_attempt(interval->activity);
    const char *name = !is_task              ? activity_name(interval->activity)
                       : *interval->category ? interval->category
                                             : "task";
    double start = (double)(interval->start - min_u64(interval->start, trace->origin));
    put_event(trace,
              json_pack("{ss so ss so so sf sf so}", "ph", "X", "name", json_text(name), "cat",
                        is_task ? "task" : "buffer", "pid", json_count(interval->worker), "tid",
                        json_count(thread_for(trace, interval)), "ts", start / MICROSECOND, "dur",
                        (double)interval->duration / MICROSECOND, "args", details_of(interval)));
    trace->interval_count++;
}

static bool on_message(void *context, const struct message *message, struct error *err)
{
    (void)err;
    struct trace *trace = context;
    if (message->type == MSG_timeline_page) {
        trace->page = message->timeline_page;
        trace->origin = trace->origin ? trace->origin : trace->page.started_at;
    } else if (message->type == MSG_interval && message->interval.activity < ACTIVITY_COUNT) {
        put_interval(trace, &message->interval);
    }
    return true;
}

/* It ends where the timeline did when it began, however fast that grows. */
static bool write_trace(treadle_client *client, const struct job_summary *job, struct trace *trace,
                        struct error *err)
{
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", trace->out);
    for (uint64_t end = NEVER; trace->page.cursor < end; end = min_u64(end, trace->page.count)) {
        struct msg_read_timeline request = {.job = job->id, .cursor = trace->page.cursor};
        if (!ask_scheduler(client, MSG_read_timeline, &request, &request.request, on_message, trace,
                           err))
            return false;
    }
    fprintf(trace->out, "\n],\"otherData\":{\"origin\":\"%" PRIu64 ".%09" PRIu64 "\"}}\n",
            trace->origin / SECOND, trace->origin % SECOND);
    return true;
}

/* ---- The subcommand ---- */

static void warn_of_gaps(const struct trace *trace, const struct job_summary *job)
{
    if (trace->page.forgotten_until > job->submitted_at)
        fputs("treadle: the start may be missing; the scheduler's timeline-limit keeps no more\n",
              stderr);
    else if (job->id && job->submitted_at < trace->page.started_at)
        fputs("treadle: what ran before the scheduler's restart is missing\n", stderr);
    else if (trace->interval_count == 0)
        fputs("treadle: no task has ended yet, so the trace is empty\n", stderr);
}

static bool open_output(const char *path, FILE **out, struct error *err)
{
    if (path)
        return (*out = fopen(path, "we")) || fail_errno(err, "cannot write %s", path);
    *out = stdout;
    return !isatty(STDOUT_FILENO) ||
           fail(err, TREADLE_INVALID, "a trace is not for a terminal; add -o trace.json");
}

static bool close_output(const char *path, FILE *out, bool is_written, struct error *err)
{
    if (!path || !out)
        return is_written;
    bool has_failed = ferror(out);
    has_failed |= fclose(out) != 0;
    return is_written && (!has_failed || fail_errno(err, "cannot write %s", path));
}

static int run_trace(struct cli *cli)
{
    struct error err;
    struct job_summary job = {0};
    struct trace trace = {0};
    const char *path = cli_option(cli, "output");
    bool ok = cli_connect_for_control(cli, &err) &&
              (!cli->operands.count || job_find(cli->client, cli->operands.items[0], &job, &err)) &&
              open_output(path, &trace.out, &err);
    trace.origin = job.submitted_at;
    ok = close_output(path, trace.out, ok && write_trace(cli->client, &job, &trace, &err), &err);
    if (ok)
        warn_of_gaps(&trace, &job);
    free_lanes(&trace);
    return ok ? EXIT_SUCCESS : cli_fail(&err);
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
        (const struct cli_option[]){
            {"output", "FILE", "write there, and not to standard output", 'o'},
            {0},
        },
    .run = run_trace,
};
