/* `up` and `down`. */
#include "client/cli/keeper.h"
#include "client/cli/report.h"
#include "common/must.h"

#include <sys/stat.h>

enum {
    WORKER_LIMIT = 1024
};

/* The cluster of a cluster file, and what `up` has started for it on this host. */
struct site {
    struct settings settings;
    struct launch launch;
    char folder[PATH_MAX];
    struct daemons running;
    FILE *record;
};

static bool site_init(struct site *site, const struct cli *cli, struct error *err)
{
    *site = (struct site){.running.folder = site->folder};
    if (!cli_load_settings(cli, PROGRAM_CLIENT, &site->settings, err))
        return false;
    snprintf(site->folder, sizeof site->folder, "%s.logs", site->settings.cluster_file);
    site->launch = (struct launch){cli->config,
                                   site->settings.cluster_file,
                                   cli_option(cli, "devices"),
                                   cli_option(cli, "listen"),
                                   .joins = cli_option(cli, "join") != NULL,
                                   .http = cli_option(cli, "http"),
                                   .prefix = cli_option(cli, "prefix")};
    const char *workers = cli_option(cli, "workers");
    uint64_t *count = &site->launch.worker_count;
    return !workers || (parse_count(workers, count, err) && *count > 0 && *count <= WORKER_LIMIT) ||
           fail(err, TREADLE_INVALID, "--workers needs a number from 1 to %d", WORKER_LIMIT);
}

static void site_free(struct site *site)
{
    if (site->record)
        fclose(site->record);
    vec_free(&site->running.list);
    settings_free(&site->settings);
}

/* ---- up ---- */

static bool announce(struct cli *cli, const struct site *site, const char *state, struct error *err)
{
    treadle_cluster *cluster;
    if (!(cli->client || cli_connect_for_control(cli, err)) ||
        !succeeded(treadle_inspect(cli->client, 0, PATIENCE_MS, &cluster), err))
        return false;
    size_t gpus = 0, count = cluster->worker_count;
    for (size_t i = 0; i < count; i++)
        gpus += cluster->workers[i]->is_gpu != 0;
    treadle_cluster_free(cluster);

    print_line(stdout, "The cluster is %s, with %zu worker%s: %zu on GPUs, %zu on the CPU.", state,
               count, plural(count), gpus, count - gpus);
    print_line(stdout, "  cluster file: %s", site->launch.cluster_file);
    if (daemons_count(&site->running, ANY_ROLE) > 0)
        print_line(stdout, "  logs:         %s", site->folder);
    struct dashboard_url url = cli_dashboard_url(cli);
    if (*url.text)
        print_line(stdout, "  dashboard:    %s", url.text);
    return true;
}

static bool start_detached(struct site *site, uint64_t timeout, struct error *err)
{
    struct daemons started = {site->folder};
    hold_stop_signals();
    bool ok = launch_daemons(&site->launch, &started, err) &&
              record_add(site->record, &started, err) &&
              launch_await(&site->launch, &started, timeout, err);
    if (!ok)
        daemons_stop(&started, ROLE_SCHEDULER);
    vec_each(daemon, &started.list)
        must(vec_push(&site->running.list, *daemon));
    vec_free(&started.list);
    return ok;
}

static bool up_detached(struct cli *cli, struct site *site, uint64_t timeout, struct error *err)
{
    if (!(site->record = record_open(&site->running, err)))
        return false;
    bool has_workers = daemons_count(&site->running, ROLE_WORKER) > 0;
    bool is_up = site->launch.joins ? has_workers
                                    : daemons_count(&site->running, ROLE_SCHEDULER) > 0 ||
                                          launch_connect(&site->launch, &cli->client, err);
    if ((is_up || has_workers) && site->launch.devices)
        fputs("treadle: --devices has no effect until after 'treadle down'\n", stderr);
    if (is_up && site->launch.listen)
        fputs("treadle: --listen has no effect until after 'treadle down'\n", stderr);
    if (is_up && site->launch.http)
        fputs("treadle: --http has no effect until after 'treadle down'\n", stderr);
    if (is_up)
        return announce(cli, site, "already up", err);
    if (has_workers) /* which have outlived their scheduler, and wait for the next */
        site->launch.workers = NO_WORKERS;
    return start_detached(site, timeout, err) && announce(cli, site, "up", err);
}

/* The only line on standard output, so a program that has started it can wait for that. */
static bool announce_in_foreground(const struct daemons *daemons)
{
    size_t count = daemons_count(daemons, ROLE_WORKER);
    printf("The cluster is up, with %zu worker%s.\n", count, plural(count));
    fflush(stdout);
    return true;
}

static bool up_in_foreground(const struct cli *cli, const struct launch *launch, uint64_t timeout,
                             struct error *err)
{
    struct daemons daemons = {0};
    sigset_t signals = hold_stop_signals();
    bool ok = launch_daemons(launch, &daemons, err) &&
              (launch->joins ||
               (launch_await(launch, &daemons, timeout, err) && announce_in_foreground(&daemons)) ||
               err->status == TREADLE_CANCELLED /* by a signal, which keep() will find */) &&
              keep(&daemons, signals, cli_option(cli, "until-eof"), err);
    daemons_stop(&daemons, ROLE_SCHEDULER);
    vec_free(&daemons.list);
    return ok;
}

static int up(struct cli *cli)
{
    struct error err;
    struct site site;
    uint64_t timeout = JOIN_TIME;
    bool stays = cli_option(cli, "foreground") || cli_option(cli, "until-eof");
    bool ok = site_init(&site, cli, &err) && cli_duration(cli, "timeout", &timeout, &err) &&
              (!site.launch.joins || !(site.launch.listen || site.launch.http) ||
               fail(&err, TREADLE_INVALID, "--%s is for a scheduler, and --join starts none",
                    site.launch.listen ? "listen" : "http")) &&
              (stays ? up_in_foreground(cli, &site.launch, timeout, &err)
                     : up_detached(cli, &site, timeout, &err));
    site_free(&site);
    return ok ? EXIT_SUCCESS : cli_fail(&err);
}

const struct subcommand up_command = {
    .name = "up",
    .summary = "start a cluster on this machine",
    .description =
        "Starts a scheduler, and a worker for each visible GPU or else for the CPU's\n"
        "cores, and returns once they have joined. They run on until 'treadle down'. If\n"
        "the cluster is up already, it changes nothing.\n",
    .examples = "  treadle up\n"
                "  treadle up --devices 0,1 --config cluster.yaml\n"
                "  treadle up --listen 0.0.0.0:7000 --cluster-file ~/lab.yaml  # on one machine\n"
                "  treadle up --join --cluster-file ~/lab.yaml                 # on the others\n",
    .options =
        (const struct cli_option[]){
            {"devices", "LIST", "a worker for each: GPU indices, UUIDs, or cpu"},
            {"workers", "COUNT", "so many workers, on the devices in turn"},
            {"prefix", "TEXT", "name the workers TEXT0, TEXT1 and so on"},
            {"listen", "HOST:PORT", "where the scheduler listens; by default on loopback"},
            {"http", "HOST:PORT", "where it serves the dashboard and metrics; or none"},
            {"join", NULL, "start only workers, for the cluster file's scheduler"},
            {"foreground", NULL, "stay, log to stderr, and stop them on a signal"},
            {"until-eof", NULL, "the same, and stop them when standard input ends"},
            {"timeout", "TIME", "how long they may take to join (default: 2m)"},
            {0},
        },
    .run = up,
};

/* ---- down ---- */

static bool settle_jobs(struct cli *cli, struct error *err)
{
    job_list jobs = {0};
    bool ok =
        (cli_connect_for_control(cli, err) ||
         fail_within(err, "cannot tell whether jobs are unfinished; --keep stops it anyway")) &&
        jobs_list(cli->client, &jobs, err);
    size_t unfinished = 0;
    vec_each(job, &jobs) {
        if (!ok || job_has_ended(job))
            continue;
        if (!cli_option(cli, "cancel")) {
            print_job(stdout, job);
            unfinished++;
        } else {
            print_line(stdout, "%s is being cancelled.", job_title(job).text);
            ok = job_cancel(cli->client, job, err);
        }
    }
    vec_free(&jobs);
    cli_disconnect(cli);
    return ok && (unfinished == 0 ||
                  fail(err, TREADLE_FAILED,
                       "the cluster stays up for %zu unfinished job%s; add --cancel, or --keep to "
                       "resume at the next 'treadle up'",
                       unfinished, plural(unfinished)));
}

static bool take_down(struct cli *cli, struct site *site, struct error *err)
{
    struct stat status;
    if (stat(site->folder, &status) == 0 && !(site->record = record_open(&site->running, err)))
        return false;
    size_t workers = daemons_count(&site->running, ROLE_WORKER);
    bool has_scheduler = daemons_count(&site->running, ROLE_SCHEDULER) > 0;
    if (!has_scheduler && workers == 0) {
        if (launch_connect(&site->launch, &cli->client, err))
            return fail(
                err, TREADLE_FAILED,
                "the cluster of %s was not started by 'treadle up' on this machine, or runs "
                "in the foreground; it stays up",
                site->launch.cluster_file);
        puts("No cluster is up.");
        return true;
    }
    if (has_scheduler && !cli_option(cli, "keep") && !settle_jobs(cli, err))
        return false;
    daemons_stop(&site->running, ROLE_SCHEDULER);
    printf("Stopped %s%zu worker%s.\n", has_scheduler ? "the scheduler and " : "", workers,
           plural(workers));
    return true;
}

static int down(struct cli *cli)
{
    struct error err;
    struct site site;
    bool ok = site_init(&site, cli, &err) &&
              (!cli_option(cli, "cancel") || !cli_option(cli, "keep") ||
               fail(&err, TREADLE_INVALID, "--cancel and --keep exclude each other")) &&
              take_down(cli, &site, &err);
    site_free(&site);
    return ok ? EXIT_SUCCESS : cli_fail(&err);
}

const struct subcommand down_command = {
    .name = "down",
    .summary = "stop what 'treadle up' has started",
    .description = "Stops the processes that 'treadle up' has started on this machine, and their\n"
                   "tasks. While jobs are unfinished, it must be told what becomes of them.\n",
    .examples = "  treadle down\n"
                "  treadle down --cancel\n",
    .options =
        (const struct cli_option[]){
            {"cancel", NULL, "cancel unfinished jobs"},
            {"keep", NULL, "keep them, to resume at the next 'treadle up'"},
            {0},
        },
    .run = down,
};
