/*
 * `treadle status`, which shows the whole cluster or the steps of one job. It shows them once or,
 * with --watch, again and again. With --watch --json, each frame is one line of JSON.
 */
#include "client/cli/base/cli.h"
#include "client/cli/base/cli_error.h"
#include "client/cli/base/control.h"
#include "client/cli/commands/status_tables.h"
#include "client/cli/jobs/job_json.h"
#include "client/cli/jobs/job_summary.h"
#include "client/cli/jobs/job_view.h"
#include "client/cli/ui/print.h"
#include "client/cli/ui/screen.h"
#include "common/base/must.h"
#include "common/text/safe_text.h"
#include "common/text/units.h"

#include <inttypes.h>
#include <time.h>
#include <uv.h>

#define DEFAULT_INTERVAL SECOND
#define SHORTEST_INTERVAL (10 * MILLISECOND)

/* Rates need two snapshots, so even the first frame of the cluster comes after a pause. */
#define FIRST_FRAME_DELAY (200 * MILLISECOND)

static enum table_length wanted_length(const struct cli *cli)
{
    return cli_has_option(cli, "all") ? TABLE_FULL : TABLE_SHORT;
}

static void sleep_for(uint64_t duration)
{
    struct timespec time = {.tv_sec = (time_t)(duration / SECOND),
                            .tv_nsec = (long)(duration % SECOND)};
    nanosleep(&time, NULL);
}

/* ---- Snapshots of the cluster ---- */

struct snapshot {
    treadle_cluster *cluster;
    job_list jobs;
    uint64_t taken_at;
};

/* The caller ends with free_snapshot(), even on failure. */
static bool take_snapshot(treadle_client *client, struct snapshot *snapshot, struct error *err)
{
    *snapshot = (struct snapshot){.taken_at = uv_hrtime()};
    snapshot->cluster = control_inspect(client, err);
    if (!snapshot->cluster)
        return false;
    return job_summary_list(client, &snapshot->jobs, err);
}

static void free_snapshot(struct snapshot *snapshot)
{
    treadle_cluster_free(snapshot->cluster);
    vec_free(&snapshot->jobs);
}

/* ---- The cluster, for programs ---- */

static json_t *memory_to_json(const treadle_worker_info *worker)
{
    json_t *object = json_object();
    json_object_set_new(object, "limit", json_count(worker->memory_limit));
    json_object_set_new(object, "pool", json_count(worker->pool_bytes));
    json_object_set_new(object, "buffers", json_count(worker->buffer_bytes));
    json_object_set_new(object, "peak", json_count(worker->peak_bytes));
    json_object_set_new(object, "quarantined", json_count(worker->quarantined_bytes));
    json_object_set_new(object, "host", json_count(worker->host_bytes));
    json_object_set_new(object, "host_limit", json_count(worker->host_limit));
    json_object_set_new(object, "disk", json_count(worker->disk_bytes));
    return object;
}

static json_t *gpu_memory_to_json(const treadle_gpu_memory *gpu)
{
    if (!gpu)
        return json_null();
    json_t *object = json_object();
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

static json_t *host_to_json(const treadle_host_info *host)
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

static json_t *worker_to_json(const treadle_worker_info *worker)
{
    json_t *object = json_object();
    json_object_set_new(object, "name", json_text(worker->name));
    json_object_set_new(object, "host", json_text(worker->host));
    json_object_set_new(object, "allocation", json_text(worker->host_info->allocation));
    json_object_set_new(object, "address", json_text(worker->address));
    json_object_set_new(object, "device", json_text(worker->device));
    json_object_set_new(object, "is_gpu", json_boolean(worker->is_gpu));
    json_object_set_new(object, "state", json_text(worker->state));
    json_object_set_new(object, "reason", json_text(worker->reason));
    json_object_set_new(object, "problem", json_text(worker->problem));
    json_object_set_new(object, "warning", json_text(worker->warning));
    json_object_set_new(object, "cpus", json_count(worker->cpus));
    json_object_set_new(object, "concurrency", json_count(worker->concurrency));
    json_object_set_new(object, "task_count", json_count(worker->task_count));
    json_object_set_new(object, "cpu_task_count", json_count(worker->cpu_task_count));
    json_object_set_new(object, "waiting_count", json_count(worker->waiting_count));
    json_object_set_new(object, "buffer_count", json_count(worker->buffer_count));
    json_object_set_new(object, "memory", memory_to_json(worker));
    json_object_set_new(object, "gpu_memory", gpu_memory_to_json(worker->gpu_memory));
    json_object_set_new(object, "ended_count", json_count(worker->ended_count));
    json_object_set_new(object, "busy_seconds", json_real(in_seconds(worker->busy_ns)));
    json_object_set_new(object, "cpu_busy_seconds", json_real(in_seconds(worker->cpu_busy_ns)));
    json_object_set_new(object, "gpu_load",
                        worker->gpu_load < 0 ? json_null() : json_integer(worker->gpu_load));
    return object;
}

static json_t *link_to_json(const treadle_link_info *link)
{
    json_t *object = json_object();
    json_object_set_new(object, "from", json_text(link->from));
    json_object_set_new(object, "to", json_text(link->to));
    json_object_set_new(object, "transport", json_text(link->transport));
    json_object_set_new(object, "detail", json_text(link->detail));
    json_object_set_new(object, "is_slow", json_boolean(link->is_slow));
    return object;
}

static json_t *actor_to_json(const treadle_actor_info *actor)
{
    json_t *object = json_object();
    json_object_set_new(object, "id", json_count(actor->id));
    json_object_set_new(object, "name", json_text(actor->name));
    json_object_set_new(object, "is_generator", json_boolean(actor->is_generator));
    json_object_set_new(object, "published_as", json_text_or_null(actor->published_as));
    json_object_set_new(object, "state", json_text(actor->state));
    json_object_set_new(object, "cause", json_text_or_null(actor->cause));
    json_object_set_new(object, "worker", json_text_or_null(actor->worker));
    json_object_set_new(object, "call_count", json_count(actor->call_count));
    json_object_set_new(object, "restarts_left", json_count(actor->restarts_left));
    return object;
}

static json_t *group_to_json(const treadle_group_info *group)
{
    json_t *object = json_object(), *workers = json_array();
    for (size_t i = 0; i < group->worker_count; i++)
        json_array_append_new(workers, json_text(group->workers[i]));
    json_object_set_new(object, "name", json_text(group->name));
    json_object_set_new(object, "ranks", json_count(group->ranks));
    json_object_set_new(object, "state", json_text(group->state));
    json_object_set_new(object, "workers", workers);
    return object;
}

static json_t *snapshot_to_json(const struct cli *cli, const struct snapshot *snapshot)
{
    const treadle_cluster *cluster = snapshot->cluster;
    json_t *hosts = json_array(), *workers = json_array();
    json_t *actors = json_array(), *groups = json_array();
    json_t *jobs = json_array(), *links = json_array();
    for (size_t i = 0; i < cluster->host_count; i++)
        json_array_append_new(hosts, host_to_json(cluster->hosts[i]));
    for (size_t i = 0; i < cluster->worker_count; i++)
        json_array_append_new(workers, worker_to_json(cluster->workers[i]));
    for (size_t i = 0; i < cluster->actor_count; i++)
        json_array_append_new(actors, actor_to_json(cluster->actors[i]));
    for (size_t i = 0; i < cluster->group_count; i++)
        json_array_append_new(groups, group_to_json(cluster->groups[i]));
    vec_each(job, &snapshot->jobs)
        json_array_append_new(jobs, job_json_of_summary(job));
    for (size_t i = 0; i < cluster->link_count; i++)
        if (status_tables_is_link_listed(cluster->links[i]))
            json_array_append_new(links, link_to_json(cluster->links[i]));
    struct dashboard_url url = cli_dashboard_url(cli);

    json_t *object = json_object();
    json_object_set_new(object, "workers", workers);
    json_object_set_new(object, "hosts", hosts);
    json_object_set_new(object, "actors", actors);
    json_object_set_new(object, "groups", groups);
    json_object_set_new(object, "jobs", jobs);
    json_object_set_new(object, "links", links);
    json_object_set_new(object, "dashboard", json_text_or_null(url.text));
    return object;
}

/* ---- The cluster, once ---- */

static void print_snapshot(const struct cli *cli, const struct snapshot *snapshot)
{
    status_tables_print_workers(stdout, snapshot->cluster, NULL);
    status_tables_print_actors(stdout, snapshot->cluster, wanted_length(cli));
    putchar('\n');
    status_tables_print_jobs(stdout, &snapshot->jobs, wanted_length(cli));
    if (snapshot->cluster->worker_count > 0) {
        putchar('\n');
        status_tables_print_links(stdout, snapshot->cluster, wanted_length(cli));
    }
    struct dashboard_url url = cli_dashboard_url(cli);
    if (*url.text) {
        putchar('\n');
        print_line(stdout, "The dashboard is at %s", url.text);
    }
}

static bool show_cluster(const struct cli *cli, struct error *err)
{
    struct snapshot snapshot;
    bool ok = take_snapshot(cli->client, &snapshot, err);
    if (ok && cli->wants_json)
        print_json(snapshot_to_json(cli, &snapshot));
    else if (ok)
        print_snapshot(cli, &snapshot);
    free_snapshot(&snapshot);
    return ok;
}

/* ---- The cluster, watched ---- */

/* Gives zeros for a worker that has joined, or has been restarted, since the earlier snapshot. */
static struct worker_rates rates_since(const struct snapshot *before,
                                       const treadle_worker_info *worker, uint64_t now)
{
    for (size_t i = 0; i < before->cluster->worker_count; i++) {
        const treadle_worker_info *earlier = before->cluster->workers[i];
        if (strcmp(earlier->name, worker->name) != 0 || earlier->ended_count > worker->ended_count)
            continue;
        uint64_t elapsed = now - before->taken_at;
        uint64_t busy_time = worker->busy_ns - min_u64(worker->busy_ns, earlier->busy_ns);
        uint64_t cpu_time =
            worker->cpu_busy_ns - min_u64(worker->cpu_busy_ns, earlier->cpu_busy_ns);
        uint64_t ended_count = worker->ended_count - earlier->ended_count;
        return (struct worker_rates){
            .busy_fraction = (double)min_u64(busy_time, elapsed) / (double)elapsed,
            .busy_cpus = (double)min_u64(cpu_time, worker->cpus * elapsed) / (double)elapsed,
            .tasks_per_second = (double)ended_count * SECOND / (double)elapsed,
        };
    }
    return (struct worker_rates){0};
}

static void print_frame_heading(FILE *out, const treadle_cluster *cluster, double tasks_per_second)
{
    time_t now = time(NULL);
    struct tm local_time;
    char time_of_day[16];
    strftime(time_of_day, sizeof time_of_day, "%T", localtime_r(&now, &local_time));
    fprintf(out, "%s  %zu worker%s, %" PRIu64 " unfinished task%s, %.0f a second\n\n", time_of_day,
            cluster->worker_count, plural(cluster->worker_count), cluster->task_count,
            plural(cluster->task_count), tasks_per_second);
}

/* The jobs come first, since there may be more workers than the terminal has lines. */
static void print_cluster_frame(FILE *out, const struct snapshot *before,
                                const struct snapshot *latest, enum table_length length)
{
    const treadle_cluster *cluster = latest->cluster;
    struct worker_rates *rates = must_alloc(cluster->worker_count * sizeof *rates);
    double tasks_per_second = 0;
    for (size_t i = 0; i < cluster->worker_count; i++) {
        rates[i] = rates_since(before, cluster->workers[i], latest->taken_at);
        tasks_per_second += rates[i].tasks_per_second;
    }
    print_frame_heading(out, cluster, tasks_per_second);
    status_tables_print_jobs(out, &latest->jobs, length);
    fputc('\n', out);
    status_tables_print_workers(out, cluster, rates);
    status_tables_print_actors(out, cluster, length);
    if (cluster->worker_count > 0) {
        fputc('\n', out);
        status_tables_print_links(out, cluster, length);
    }
    free(rates);
}

static bool show_cluster_frame(const struct cli *cli, struct screen *screen,
                               const struct snapshot *before, const struct snapshot *latest,
                               struct error *err)
{
    if (cli->wants_json) {
        print_json_line(snapshot_to_json(cli, latest));
        return print_flush(err);
    }
    print_cluster_frame(screen_begin(screen), before, latest, wanted_length(cli));
    return screen_show(screen, err);
}

/* Goes on until a signal ends the process, and so returns only on failure. */
static bool watch_cluster(const struct cli *cli, uint64_t interval, struct error *err)
{
    struct screen screen = {0};
    struct snapshot latest;
    bool ok = take_snapshot(cli->client, &latest, err);
    for (uint64_t delay = min_u64(interval, FIRST_FRAME_DELAY); ok; delay = interval) {
        sleep_for(delay);
        struct snapshot before = latest;
        ok = take_snapshot(cli->client, &latest, err) &&
             show_cluster_frame(cli, &screen, &before, &latest, err);
        free_snapshot(&before);
    }
    free_snapshot(&latest);
    return false;
}

/* ---- One job. `task` selects its steps, and is NULL for all. ---- */

static void print_steps(const struct cli *cli, const struct job_view *view, const char *task)
{
    if (cli->wants_json)
        print_json(job_json_of_view(view, task));
    else
        status_tables_print_steps(stdout, view, task, TABLE_FULL);
}

static bool show_steps_frame(const struct cli *cli, struct screen *screen,
                             const struct job_view *view, const char *task, struct error *err)
{
    if (cli->wants_json) {
        print_json_line(job_json_of_view(view, task));
        return print_flush(err);
    }
    status_tables_print_steps(screen_begin(screen), view, task, wanted_length(cli));
    return screen_show(screen, err);
}

/* Goes on until the job has ended. */
static bool watch_steps(const struct cli *cli, struct job_view *view, const char *task,
                        uint64_t interval, struct error *err)
{
    struct screen screen = {0};
    uint64_t refreshed_at = uv_hrtime();
    for (;;) {
        if (!show_steps_frame(cli, &screen, view, task, err))
            return false;
        if (job_summary_has_ended(&view->summary))
            return true;
        sleep_for(interval);
        uint64_t now = uv_hrtime();
        job_view_age_running_steps(view, now - refreshed_at);
        refreshed_at = now;
        if (!job_view_refresh(view, NULL, NULL, err))
            return false;
    }
}

/* ---- The subcommand ---- */

static bool show_status(struct cli *cli, struct error *err)
{
    bool watches = cli_has_option(cli, "watch") || cli_has_option(cli, "interval");
    uint64_t interval = DEFAULT_INTERVAL;
    if (!cli_duration_option(cli, "interval", &interval, err) || !cli_connect_for_control(cli, err))
        return false;
    interval = max_u64(interval, SHORTEST_INTERVAL);

    const char *job = cli_operand(cli, 0), *task = cli_operand(cli, 1);
    if (!job)
        return watches ? watch_cluster(cli, interval, err) : show_cluster(cli, err);

    struct job_view view;
    bool ok = job_view_open(&view, cli->client, job, task, err);
    if (ok && watches)
        ok = watch_steps(cli, &view, task, interval, err);
    else if (ok)
        print_steps(cli, &view, task);
    job_view_free(&view);
    return ok;
}

static int status_main(struct cli *cli)
{
    struct error err;
    return show_status(cli, &err) ? EXIT_SUCCESS : cli_error_report(&err);
}

const struct subcommand status_command = {
    .name = "status",
    .operands = "[ID [TASK]]",
    .max_operands = 2,
    .summary = "list workers, hosts, jobs and links, or a job's tasks",
    .description = "Lists the workers, what tasks hold of their hosts, the actors, groups and\n"
                   "jobs, and the links between processes. A slow link is marked, with the\n"
                   "reason. With an ID, or 'last', it lists that job's tasks.\n",
    .examples = "  treadle status\n"
                "  treadle status --watch\n"
                "  treadle status last train\n"
                "  treadle status --json | jq -r '.workers[].name'\n",
    .options =
        (const struct subcommand_option[]){
            {"all", NULL, "leave out no old job, and no link", .letter = 'a'},
            {"watch", NULL, "keep it up to date, until Ctrl-C or the job's end", .letter = 'w'},
            {"interval", "TIME", "the same, and how often (default: 1s)"},
            {0},
        },
    .has_json = true,
    .run = status_main,
};
