/* `up`, which also brings a cluster back as it was: after a crash, a reboot or `down --keep`. */
#include "client/cli/keeper.h"
#include "client/cli/named_values.h"
#include "client/cli/report.h"
#include "client/cli/site.h"

#include <unistd.h>

/* ---- Settings ---- */

static bool load_scheduler_settings(const struct site *site, struct settings *settings,
                                    struct error *err)
{
    const struct launch *launch = &site->launch;
    struct setting_override flags[] = {{"config", launch->config},
                                       {"cluster-file", launch->cluster_file},
                                       {"listen", launch->listen},
                                       {"http", launch->http}};
    return settings_load(settings, PROGRAM_SCHEDULER, flags, COUNT_OF(flags), err);
}

/* Adds to `idle` those of `given` that a daemon, which runs with `running`, does not have. */
static void find_idle(const setting_list *given, const setting_list *running, setting_list *idle)
{
    vec_each(pair, given)
        if (setting_list_differs(running, pair->name, pair->value))
            setting_list_add(idle, pair->name, pair->value);
}

static bool find_idle_of_scheduler(const struct site *site, setting_list *idle, struct error *err)
{
    struct settings settings;
    if (!load_scheduler_settings(site, &settings, err))
        return false;
    setting_list given = {0}, running = {0};
    setting_list_add_given(&given, &settings, PROGRAM_SCHEDULER);
    bool ok = kept_settings_of_scheduler(site->launch.cluster_file, &running, err);
    find_idle(&given, &running, idle);
    setting_list_free(&given);
    setting_list_free(&running);
    settings_free(&settings);
    return ok;
}

/* Of what has been given, but is for daemons that this command does not start. */
static bool warn_of_idle_settings(const struct cli *cli, const struct site *site, struct error *err)
{
    const struct launch *launch = &site->launch;
    setting_list idle = {0};
    if (launch->earlier || launch->workers == NO_WORKERS)
        find_idle(&site->recipe.given, &site->recipe.last, &idle);
    bool ok = !launch->has_scheduler || find_idle_of_scheduler(site, &idle, err);
    vec_each(pair, &idle)
        print_line(stderr, "treadle: %s%s has no effect until after 'treadle down'",
                   cli_option(cli, pair->name) ? "--" : "", pair->name);
    setting_list_free(&idle);
    return ok;
}

/* What the daemons that are about to start will take from the last start. */
static bool find_kept(const struct site *site, setting_list *kept, struct error *err)
{
    struct settings settings;
    if (!site->launch.joins && !site->launch.has_scheduler) {
        if (!load_scheduler_settings(site, &settings, err))
            return false;
        bool ok = kept_settings_apply_to_scheduler(&settings, kept, err);
        settings_free(&settings);
        if (!ok)
            return false;
    }
    vec_each(pair, &site->recipe.kept)
        setting_list_add(kept, pair->name, pair->value);
    return true;
}

/* They may be why a start has failed, and nothing else would show them. */
static void remind_of(const setting_list *kept)
{
    char *text = setting_list_describe(kept);
    if (*text)
        print_line(stderr, "treadle: these are kept from the last start, unless given anew: %s",
                   text);
    free(text);
}

/* ---- In the background ---- */

static bool announce(const struct cli *cli, const struct site *site, const char *state,
                     const setting_list *kept, struct error *err)
{
    treadle_cluster *cluster;
    if (!succeeded(treadle_inspect(cli->client, 0, REQUEST_TIMEOUT_MS, &cluster), err))
        return false;
    size_t gpus = 0, count = cluster->worker_count;
    for (size_t i = 0; i < count; i++)
        gpus += cluster->workers[i]->is_gpu != 0;
    treadle_cluster_free(cluster);

    print_line(stdout, "The cluster is %s, with %zu worker%s: %zu on GPUs, %zu on the CPU.", state,
               count, plural(count), gpus, count - gpus);
    print_line(stdout, "  cluster file: %s", site->launch.cluster_file);
    if (daemons_count(&site->daemons, ANY_ROLE) > 0)
        print_line(stdout, "  logs:         %s", site->logs);
    struct dashboard_url url = cli_dashboard_url(cli);
    if (*url.text)
        print_line(stdout, "  dashboard:    %s", url.text);
    char *text = setting_list_describe(kept);
    if (*text)
        print_line(stdout, "  as before:    %s", text);
    free(text);
    return true;
}

static bool exists(struct kept_settings_path path)
{
    return access(path.text, F_OK) == 0;
}

/* Sets `launch` to start only what is missing here. */
static void survey(struct cli *cli, struct site *site)
{
    struct launch *launch = &site->launch;
    struct error ignored;
    bool has_workers = daemons_count(&site->daemons, ROLE_WORKER) > 0;
    bool has_own_scheduler = daemons_count(&site->daemons, ROLE_SCHEDULER) > 0;
    bool has_scheduler = has_own_scheduler || launch_connect(launch, &cli->client, &ignored);
    launch->joins |= !has_own_scheduler && !launch->listen && !launch->http &&
                     exists(recipe_path(launch->cluster_file, true)) &&
                     (has_scheduler || site_is_remote(site));
    launch->has_scheduler = has_scheduler && !launch->joins;
    if (has_workers)
        launch->earlier = &site->daemons;
    if (launch->joins ? has_workers : has_scheduler && (has_workers || !has_own_scheduler))
        launch->workers = NO_WORKERS;
}

static bool up_detached(struct cli *cli, struct site *site, uint64_t timeout, struct error *err)
{
    if (!site_open_record(site, err))
        return false;
    survey(cli, site);
    bool is_up = site->launch.workers == NO_WORKERS;
    setting_list kept = {0};
    bool ok = recipe_follow(&site->recipe, cli, site->launch.earlier, &site->launch, err) &&
              warn_of_idle_settings(cli, site, err) && (is_up || find_kept(site, &kept, err));
    if (ok && !is_up && !(ok = site_start_detached(site, timeout, err)))
        remind_of(&kept);
    ok = ok && (cli->client || cli_connect_for_control(cli, err));
    if (ok && !is_up)
        site_await_agreement(site, cli->client);
    ok = ok && announce(cli, site, is_up ? "already up" : "up", &kept, err);
    if (ok)
        named_values_restore(cli->client, site_values_folder(site).text, stdout);
    setting_list_free(&kept);
    return ok;
}

/* ---- In the foreground ---- */

/* It prints the only line on standard output, so a program that has started it can wait for that.
 */
static bool start_in_foreground(struct site *site, struct daemons *daemons, uint64_t timeout,
                                struct error *err)
{
    const struct launch *launch = &site->launch;
    if (launch->joins && !named_values_are_saved(site_values_folder(site).text))
        return launch_daemons(launch, daemons, err);
    if (!site_start(site, daemons, timeout, err))
        return false;

    treadle_client *client = NULL;
    struct values_folder folder = site_values_folder(site);
    if (named_values_are_saved(folder.text) && !launch_connect(launch, &client, err))
        return false;
    if (client)
        named_values_restore(client, folder.text, stderr);
    treadle_disconnect(client);

    size_t count = daemons_count(daemons, ROLE_WORKER);
    if (!launch->joins)
        printf("The cluster is up, with %zu worker%s.\n", count, plural(count));
    fflush(stdout);
    return true;
}

static bool up_in_foreground(const struct cli *cli, struct site *site, uint64_t timeout,
                             struct error *err)
{
    struct daemons daemons = {0};
    sigset_t signals = hold_stop_signals();
    bool ok = recipe_follow(&site->recipe, cli, false, &site->launch, err) &&
              (start_in_foreground(site, &daemons, timeout, err)
                   ? keep(&daemons, signals, cli_option(cli, "until-eof"), err)
                   : err->status == TREADLE_CANCELLED /* by a signal, which is how it is ended */);
    daemons_stop(&daemons, ROLE_SCHEDULER);
    vec_free(&daemons.list);
    return ok;
}

/* ---- The command ---- */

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
              (stays ? up_in_foreground(cli, &site, timeout, &err)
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
        "the cluster is up already, it changes nothing. After a crash or 'down --keep',\n"
        "it keeps the settings that it is not given. It restores saved named values.\n",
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
