#include "client/cli/screen.h"
#include "client/cli/status_tables.h"
#include "common/base/must.h"

#include <inttypes.h>
#include <time.h>
#include <uv.h>

#define USUAL_INTERVAL SECOND
#define SHORTEST_INTERVAL (10 * MILLISECOND)

struct snapshot {
    treadle_cluster *cluster;
    job_list jobs;
    uint64_t taken_at;
};

static bool snapshot_take(treadle_client *client, struct snapshot *snapshot, struct error *err)
{
    *snapshot = (struct snapshot){.taken_at = uv_hrtime()};
    return succeeded(treadle_inspect(client, 0, REQUEST_TIMEOUT_MS, &snapshot->cluster), err) &&
           jobs_list(client, &snapshot->jobs, err);
}

static void snapshot_free(struct snapshot *snapshot)
{
    treadle_cluster_free(snapshot->cluster);
    vec_free(&snapshot->jobs);
}

/* ---- For programs ---- */

static json_t *memory_to_json(const treadle_worker_info *worker)
{
    return json_pack("{so so so so so so so}", "limit", json_count(worker->memory_limit), "pool",
                     json_count(worker->pool_bytes), "buffers", json_count(worker->buffer_bytes),
                     "peak", json_count(worker->peak_bytes), "quarantined",
                     json_count(worker->quarantined_bytes), "host", json_count(worker->host_bytes),
                     "disk", json_count(worker->disk_bytes));
}

static json_t *worker_to_json(const treadle_worker_info *worker)
{
    return json_pack("{so so so so sb so so so so so so so sf so}", "name", json_text(worker->name),
                     "host", json_text(worker->host), "address", json_text(worker->address),
                     "device", json_text(worker->device), "is_gpu", worker->is_gpu, "state",
                     json_text(worker->state), "reason", json_text(worker->reason), "problem",
                     json_text(worker->problem), "task_count", json_count(worker->task_count),
                     "buffer_count", json_count(worker->buffer_count), "memory",
                     memory_to_json(worker), "ended_count", json_count(worker->ended_count),
                     "busy_seconds", in_seconds(worker->busy_ns), "gpu_load",
                     worker->gpu_load < 0 ? json_null() : json_integer(worker->gpu_load));
}

static json_t *link_to_json(const treadle_link_info *link)
{
    return json_pack("{so so so so sb}", "from", json_text(link->from), "to", json_text(link->to),
                     "transport", json_text(link->transport), "detail", json_text(link->detail),
                     "is_slow", link->is_slow);
}

static json_t *cluster_to_json(const struct snapshot *snapshot, const char *url)
{
    const treadle_cluster *cluster = snapshot->cluster;
    json_t *workers = json_array(), *jobs = json_array(), *links = json_array();
    for (size_t i = 0; i < cluster->worker_count; i++)
        json_array_append_new(workers, worker_to_json(cluster->workers[i]));
    vec_each(job, &snapshot->jobs)
        json_array_append_new(jobs, job_to_json(job));
    for (size_t i = 0; i < cluster->link_count; i++)
        if (is_listed(cluster->links[i]))
            json_array_append_new(links, link_to_json(cluster->links[i]));
    return json_pack("{so so so so}", "workers", workers, "jobs", jobs, "links", links, "dashboard",
                     *url ? json_text(url) : json_null());
}

/* ---- Once ---- */

static void print_cluster(const struct snapshot *snapshot, const char *url, bool shows_all)
{
    print_workers(stdout, snapshot->cluster, NULL);
    putchar('\n');
    print_jobs(stdout, &snapshot->jobs, shows_all);
    if (snapshot->cluster->worker_count > 0) {
        putchar('\n');
        print_links(stdout, snapshot->cluster, shows_all);
    }
    if (*url) {
        putchar('\n');
        print_line(stdout, "The dashboard is at %s", url);
    }
}

static bool report_cluster(struct cli *cli, struct error *err)
{
    struct snapshot snapshot = {0};
    bool ok = cli_connect_for_control(cli, err) && snapshot_take(cli->client, &snapshot, err);
    if (ok && cli->wants_json)
        print_json(cluster_to_json(&snapshot, cli_dashboard_url(cli).text));
    else if (ok)
        print_cluster(&snapshot, cli_dashboard_url(cli).text, cli_option(cli, "all"));
    snapshot_free(&snapshot);
    return ok;
}

static bool report_job(struct cli *cli, struct error *err)
{
    struct job_view view = {0};
    bool ok = cli_open_job(cli, &view, err);
    if (ok && cli->wants_json)
        print_json(view_to_json(&view, cli_task(cli)));
    else if (ok)
        print_tasks(stdout, &view, cli_task(cli), true);
    view_free(&view);
    return ok;
}

/* ---- Watching ---- */

static void pause_for(uint64_t time)
{
    nanosleep(&(struct timespec){(time_t)(time / SECOND), (long)(time % SECOND)}, NULL);
}

/* Takes the reference. */
static bool print_json_line(json_t *document, struct error *err)
{
    json_dumpf(document, stdout, JSON_COMPACT | JSON_REAL_PRECISION(15));
    putchar('\n');
    json_decref(document);
    return flush_output(err);
}

static struct worker_rates rates_of(const treadle_worker_info *worker, uint64_t now,
                                    const struct snapshot *before)
{
    for (size_t i = 0; i < before->cluster->worker_count; i++) {
        const treadle_worker_info *then = before->cluster->workers[i];
        if (strcmp(then->name, worker->name) != 0 || then->ended_count > worker->ended_count)
            continue;
        uint64_t time = now - before->taken_at;
        uint64_t busy = worker->busy_ns - min_u64(worker->busy_ns, then->busy_ns);
        return (struct worker_rates){(double)min_u64(busy, time) / (double)time,
                                     (double)(worker->ended_count - then->ended_count) * SECOND /
                                         (double)time};
    }
    return (struct worker_rates){0};
}

/* The jobs come first, since there may be more workers than lines. */
static void print_frame(FILE *out, const struct snapshot *now, const struct snapshot *before,
                        bool shows_all)
{
    const treadle_cluster *cluster = now->cluster;
    struct worker_rates *rates = must_alloc(cluster->worker_count * sizeof *rates);
    double rate = 0;
    for (size_t i = 0; i < cluster->worker_count; i++) {
        rates[i] = rates_of(cluster->workers[i], now->taken_at, before);
        rate += rates[i].tasks;
    }
    char clock[16];
    strftime(clock, sizeof clock, "%T", localtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    fprintf(out, "%s  %zu worker%s, %" PRIu64 " unfinished task%s, %.0f a second\n\n", clock,
            cluster->worker_count, plural(cluster->worker_count), cluster->task_count,
            plural(cluster->task_count), rate);
    print_jobs(out, &now->jobs, shows_all);
    fputc('\n', out);
    print_workers(out, cluster, rates);
    if (cluster->worker_count > 0) {
        fputc('\n', out);
        print_links(out, cluster, shows_all);
    }
    free(rates);
}

/* Rates need two snapshots, so the first frame comes after a short pause. */
static bool watch_cluster(struct cli *cli, uint64_t interval, struct error *err)
{
    struct screen screen = {0};
    struct snapshot now = {0};
    bool ok = cli_connect_for_control(cli, err) && snapshot_take(cli->client, &now, err);
    for (uint64_t pause = min_u64(interval, SECOND / 5); ok; pause = interval) {
        pause_for(pause);
        struct snapshot before = now;
        ok = snapshot_take(cli->client, &now, err);
        if (ok && cli->wants_json) {
            ok = print_json_line(cluster_to_json(&now, cli_dashboard_url(cli).text), err);
        } else if (ok) {
            print_frame(screen_begin(&screen), &now, &before, cli_option(cli, "all"));
            ok = screen_show(&screen, err);
        }
        snapshot_free(&before);
    }
    snapshot_free(&now);
    return false;
}

static bool show_job(const struct cli *cli, const struct job_view *view, struct screen *screen,
                     struct error *err)
{
    if (cli->wants_json)
        return print_json_line(view_to_json(view, cli_task(cli)), err);
    print_tasks(screen_begin(screen), view, cli_task(cli), cli_option(cli, "all"));
    return screen_show(screen, err);
}

/* The scheduler does not mention a step again just because it has run for longer. */
static void age_running_steps(struct job_view *view, uint64_t time)
{
    vec_each(step, &view->steps)
        step->duration += step->state == STEP_RUNNING ? time : 0;
}

static bool watch_tasks(struct cli *cli, uint64_t interval, struct error *err)
{
    struct screen screen = {0};
    struct job_view view = {0};
    bool ok = cli_open_job(cli, &view, err);
    for (uint64_t asked_at = uv_hrtime(), now;
         (ok = ok && show_job(cli, &view, &screen, err)) && !job_has_ended(&view.summary);
         asked_at = now) {
        pause_for(interval);
        now = uv_hrtime();
        age_running_steps(&view, now - asked_at);
        ok = view_refresh(&view, NULL, NULL, err);
    }
    view_free(&view);
    return ok;
}

/* ---- The subcommand ---- */

static bool watch(struct cli *cli, struct error *err)
{
    uint64_t interval = USUAL_INTERVAL;
    return cli_duration(cli, "interval", &interval, err) &&
           (cli->operands.count ? watch_tasks
                                : watch_cluster)(cli, max_u64(interval, SHORTEST_INTERVAL), err);
}

static int status(struct cli *cli)
{
    struct error err;
    bool ok = cli_option(cli, "watch") || cli_option(cli, "interval") ? watch(cli, &err)
              : cli->operands.count                                   ? report_job(cli, &err)
                                                                      : report_cluster(cli, &err);
    return ok ? EXIT_SUCCESS : cli_fail(&err);
}

const struct subcommand status_command = {
    .name = "status",
    .operands = "[ID [TASK]]",
    .max_operands = 2,
    .summary = "list the workers, jobs and links, or a job's tasks",
    .description = "Lists the workers, the jobs, and the links between processes. A slow link is\n"
                   "marked, with the reason. With an ID, or 'last', it lists that job's tasks.\n",
    .examples = "  treadle status\n"
                "  treadle status --watch\n"
                "  treadle status last train\n"
                "  treadle status --json | jq -r '.workers[].name'\n",
    .options =
        (const struct cli_option[]){
            {"all", NULL, "leave out no old job, and no link", 'a'},
            {"watch", NULL, "keep it up to date, until Ctrl-C or the job's end", 'w'},
            {"interval", "TIME", "the same, and how often (default: 1s)"},
            {0},
        },
    .has_json = true,
    .run = status,
};
