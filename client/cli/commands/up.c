/*
 * `treadle up`, which starts a cluster, or this machine's workers of one.
 *
 * Normally the daemons are detached, and `up` starts only those that are missing. It takes the
 * settings that it is not given from the last start, and restores saved named values. So it also
 * brings a cluster back as it was after a crash, a reboot or `down --keep`.
 *
 * In the foreground, `up` starts every daemon and then supervises them until it gets a stop signal.
 */
#include "client/cli/base/cli.h"
#include "client/cli/base/cli_error.h"
#include "client/cli/base/control.h"
#include "client/cli/base/stop_signals.h"
#include "client/cli/cluster/daemon_set.h"
#include "client/cli/cluster/deployment.h"
#include "client/cli/cluster/startup.h"
#include "client/cli/cluster/supervisor.h"
#include "client/cli/cluster/worker_options.h"
#include "client/cli/ui/print.h"
#include "client/cli/values/value_file.h"
#include "client/cli/values/value_restore.h"
#include "common/config/cluster_file.h"
#include "common/config/setting_list.h"
#include "common/daemon/kept_settings.h"
#include "common/os/delegation.h"
#include "common/transport/listen_address.h"

#include <unistd.h>

/* ---- Settings ---- */

static bool load_scheduler_settings(const struct startup_spec *spec, struct settings *settings,
                                    struct error *err)
{
    struct setting_override flags[] = {{"config", spec->config},
                                       {"cluster-file", spec->cluster_file},
                                       {"listen", spec->listen},
                                       {"http", spec->http}};
    return settings_load(settings, PROGRAM_SCHEDULER, flags, COUNT_OF(flags), err);
}

/* Adds to `ignored` each setting of `given` that has another value, or none, in `in_force`. */
static void add_ignored_settings(setting_list *ignored, const setting_list *given,
                                 const setting_list *in_force)
{
    vec_each(pair, given)
        if (setting_list_differs(in_force, pair->name, pair->value))
            setting_list_add(ignored, pair->name, pair->value);
}

static bool add_ignored_scheduler_settings(setting_list *ignored, const struct startup_spec *spec,
                                           struct error *err)
{
    struct settings settings;
    if (!load_scheduler_settings(spec, &settings, err))
        return false;
    setting_list given = {0}, in_force = {0};
    setting_list_add_given(&given, &settings, PROGRAM_SCHEDULER);
    bool ok = kept_settings_of_scheduler(spec->cluster_file, &in_force, err);
    add_ignored_settings(ignored, &given, &in_force);
    setting_list_free(&given);
    setting_list_free(&in_force);
    settings_free(&settings);
    return ok;
}

/* Warns of each given setting that has no effect, because its daemon is running already. */
static bool warn_of_ignored_settings(const struct cli *cli, const struct deployment *deployment,
                                     struct error *err)
{
    const struct startup_spec *spec = &deployment->spec;
    const struct worker_options *options = &deployment->worker_options;
    setting_list ignored = {0};
    if (spec->earlier_daemons || spec->workers == NO_WORKERS)
        add_ignored_settings(&ignored, &options->given, &options->saved);
    bool ok = true;
    if (spec->has_scheduler)
        ok = add_ignored_scheduler_settings(&ignored, spec, err);
    vec_each(pair, &ignored)
        print_line(stderr, "treadle: %s%s has no effect until after 'treadle down'",
                   cli_has_option(cli, pair->name) ? "--" : "", pair->name);
    setting_list_free(&ignored);
    return ok;
}

/* Lists the settings that the daemons about to be started will inherit from the last start. */
static bool find_inherited_settings(const struct deployment *deployment, setting_list *inherited,
                                    struct error *err)
{
    if (startup_spec_starts_scheduler(&deployment->spec)) {
        struct settings settings;
        if (!load_scheduler_settings(&deployment->spec, &settings, err))
            return false;
        bool ok = kept_settings_apply_to_scheduler(&settings, inherited, err);
        settings_free(&settings);
        if (!ok)
            return false;
    }
    vec_each(pair, &deployment->worker_options.inherited)
        setting_list_add(inherited, pair->name, pair->value);
    return true;
}

/* Prints `lead` and the settings on one line, unless there are no settings. */
static void print_settings(FILE *stream, const char *lead, const setting_list *settings)
{
    char *text = setting_list_describe(settings);
    if (*text)
        print_line(stream, "%s%s", lead, text);
    free(text);
}

/* ---- Detached ---- */

/* Whether `up --join` has started workers on this machine, and no `down` has stopped them since. */
static bool has_joined_before(const struct startup_spec *spec)
{
    return access(worker_options_joined_path(spec->cluster_file).text, F_OK) == 0;
}

/*
 * Narrows the deployment's spec to what is missing on this machine. If nothing is, the spec ends up
 * with NO_WORKERS. This may connect `cli`, to find out whether a scheduler answers.
 */
static void find_missing_daemons(struct cli *cli, struct deployment *deployment)
{
    struct startup_spec *spec = &deployment->spec;
    bool has_workers = daemon_set_count_running(&deployment->daemons, ROLE_WORKER) > 0;
    bool has_own_scheduler = daemon_set_count_running(&deployment->daemons, ROLE_SCHEDULER) > 0;
    struct error ignored;
    bool has_other_scheduler = false;
    if (!has_own_scheduler)
        has_other_scheduler = startup_try_connect(spec, &cli->client, &ignored);

    /* A machine that has joined a cluster before joins it again, even without --join. */
    bool is_schedulers_machine = has_own_scheduler || spec->listen || spec->http;
    if (!is_schedulers_machine && has_joined_before(spec)) {
        if (has_other_scheduler || deployment_is_scheduler_remote(deployment))
            spec->joins = true;
    }
    spec->has_scheduler = !spec->joins && (has_own_scheduler || has_other_scheduler);
    if (has_workers)
        spec->earlier_daemons = &deployment->daemons;

    /* A cluster that something else has started gets no workers, unless they are to join it. */
    bool is_complete;
    if (spec->joins)
        is_complete = has_workers;
    else
        is_complete = has_other_scheduler || (has_own_scheduler && has_workers);
    if (is_complete)
        spec->workers = NO_WORKERS;
}

static bool ensure_connected(struct cli *cli, struct error *err)
{
    if (cli->client)
        return true;
    return cli_connect_for_control(cli, err);
}

/* Starts the daemons of the spec, lists in `inherited` the settings they inherit, and connects. */
static bool start_missing_daemons(struct cli *cli, struct deployment *deployment, uint64_t timeout,
                                  setting_list *inherited, struct error *err)
{
    if (!find_inherited_settings(deployment, inherited, err))
        return false;
    if (!deployment_start_detached(deployment, timeout, err)) {
        /* An inherited setting may be the cause, and nothing else would show it. */
        print_settings(
            stderr, "treadle: these are kept from the last start, unless given anew: ", inherited);
        return false;
    }
    if (!ensure_connected(cli, err))
        return false;
    deployment_await_worker_list(deployment, cli->client);
    return true;
}

/* Works out what the scheduler has made of its setting `name`. Returns false if it has none. */
static bool find_listen_address(const char *cluster_file, const char *name,
                                struct listen_address *address)
{
    setting_list settings = {0};
    struct error ignored; /* the scheduler has done the same, and would have reported an error */
    (void)kept_settings_of_scheduler(cluster_file, &settings, &ignored);
    const char *setting = setting_list_get(&settings, name);
    bool is_found = setting && listen_address_of_setting(setting, address, &ignored);
    setting_list_free(&settings);
    return is_found;
}

/* A detached scheduler logs why it has chosen its addresses, but the user would not see that. */
static void print_addresses(const struct cli *cli, const struct startup_spec *spec)
{
    bool is_new = spec->workers != NO_WORKERS && startup_spec_starts_scheduler(spec);
    struct cluster_file file;
    struct listen_address address;
    struct error ignored;
    if (is_new && find_listen_address(spec->cluster_file, "listen", &address) &&
        cluster_file_read(spec->cluster_file, &file, &ignored))
        print_line(stdout, "  address:      %s (%s)", file.address, address.reason);

    struct dashboard_url url = cli_dashboard_url(cli);
    if (!*url.text)
        return;
    if (is_new && find_listen_address(spec->cluster_file, "http", &address) &&
        listen_address_needs_warning(&address))
        print_line(stdout, "  dashboard:    %s (%s)", url.text, address.reason);
    else
        print_line(stdout, "  dashboard:    %s", url.text);
}

/* Detached workers log to files, where the user would not see these. */
static void print_worker_warnings(const treadle_cluster *cluster)
{
    for (size_t i = 0; i < cluster->worker_count; i++) {
        const treadle_worker_info *worker = cluster->workers[i];
        if (*worker->warning)
            print_line(stderr, "treadle: %s: %s", worker->name, worker->warning);
    }
}

/* `state` completes the sentence "The cluster is". */
static bool print_cluster(const struct cli *cli, const struct deployment *deployment,
                          const char *state, const setting_list *inherited, struct error *err)
{
    treadle_cluster *cluster = control_inspect(cli->client, err);
    if (!cluster)
        return false;
    size_t worker_count = cluster->worker_count, gpu_count = 0;
    for (size_t i = 0; i < worker_count; i++)
        if (cluster->workers[i]->is_gpu)
            gpu_count++;
    print_worker_warnings(cluster);
    treadle_cluster_free(cluster);

    print_line(stdout, "The cluster is %s, with %zu worker%s: %zu on GPUs, %zu on the CPU.", state,
               worker_count, plural(worker_count), gpu_count, worker_count - gpu_count);
    print_line(stdout, "  cluster file: %s", deployment->spec.cluster_file);
    if (daemon_set_count_running(&deployment->daemons, ANY_ROLE) > 0)
        print_line(stdout, "  logs:         %s", deployment->log_folder);
    print_addresses(cli, &deployment->spec);
    print_settings(stdout, "  as before:    ", inherited);
    return true;
}

static bool up_detached(struct cli *cli, struct deployment *deployment, uint64_t timeout,
                        struct error *err)
{
    if (!deployment_open_pid_file(deployment, err))
        return false;
    find_missing_daemons(cli, deployment);
    bool has_workers = deployment->spec.earlier_daemons != NULL;
    enum worker_options_rule rule = has_workers ? USE_SAVED_OPTIONS : PREFER_GIVEN_OPTIONS;
    if (!deployment_apply_worker_options(deployment, cli, rule, err) ||
        !warn_of_ignored_settings(cli, deployment, err))
        return false;

    bool was_up = deployment->spec.workers == NO_WORKERS;
    setting_list inherited = {0};
    bool ok = was_up ? ensure_connected(cli, err)
                     : start_missing_daemons(cli, deployment, timeout, &inherited, err);
    ok = ok && print_cluster(cli, deployment, was_up ? "already up" : "up", &inherited, err);
    setting_list_free(&inherited);
    if (ok)
        value_restore_all(cli->client, deployment_values_folder(deployment).path, stdout);
    return ok;
}

/* ---- In the foreground ---- */

static bool restore_values_in_foreground(const struct deployment *deployment, struct error *err)
{
    struct values_folder folder = deployment_values_folder(deployment);
    if (!value_file_any_exists(folder.path))
        return true;
    treadle_client *client;
    if (!startup_try_connect(&deployment->spec, &client, err))
        return false;
    value_restore_all(client, folder.path, stderr);
    treadle_disconnect(client);
    return true;
}

static bool start_in_foreground(struct deployment *deployment, struct daemon_set *daemons,
                                uint64_t timeout, struct error *err)
{
    /* There is no need to wait for workers that join, unless values are to be restored to them. */
    const struct startup_spec *spec = &deployment->spec;
    if (spec->joins && !value_file_any_exists(deployment_values_folder(deployment).path))
        return startup_start_daemons(spec, daemons, err);

    if (!deployment_start(deployment, daemons, timeout, err) ||
        !restore_values_in_foreground(deployment, err))
        return false;

    /* This is the only line on standard output, so a program that has run `up` can wait for it. */
    size_t count = daemon_set_count_running(daemons, ROLE_WORKER);
    if (!spec->joins && spec->workers == WORKERS_BY_SRUN)
        printf("The cluster is up.\n"); /* the other nodes' workers may still be joining */
    else if (!spec->joins)
        printf("The cluster is up, with %zu worker%s.\n", count, plural(count));
    fflush(stdout);
    return true;
}

static bool up_in_foreground(const struct cli *cli, struct deployment *deployment, uint64_t timeout,
                             struct error *err)
{
    sigset_t stop_signals = stop_signals_block();
    if (!deployment_apply_worker_options(deployment, cli, PREFER_GIVEN_OPTIONS, err))
        return false;

    enum supervisor_stdin stdin_mode =
        cli_has_option(cli, "until-eof") ? SUPERVISOR_STOPS_AT_EOF : SUPERVISOR_IGNORES_STDIN;
    struct daemon_set daemons = {0};
    bool ok;
    if (start_in_foreground(deployment, &daemons, timeout, err))
        ok = supervisor_run(&daemons, stop_signals, stdin_mode, err);
    else
        ok = err->status == TREADLE_CANCELLED; /* a stop signal is the normal way to end it */
    daemon_set_stop(&daemons, ROLE_SCHEDULER);
    daemon_set_clear(&daemons);
    return ok;
}

/* ---- The subcommand ---- */

/* The settings' `listen` counts as the option does, and so is not replaced by Slurm's default. */
static bool choose_slurm(struct startup_spec *spec, struct error *err)
{
    struct settings settings;
    if (!load_scheduler_settings(spec, &settings, err))
        return false;
    const char *option = spec->listen;
    bool ok = startup_choose_slurm(spec, err);
    if (*settings.listen)
        spec->listen = option;
    settings_free(&settings);
    return ok;
}

static bool bring_up(struct cli *cli, struct deployment *deployment, struct error *err)
{
    uint64_t timeout = DEFAULT_JOIN_TIMEOUT;
    if (!cli_duration_option(cli, "timeout", &timeout, err))
        return false;
    const struct startup_spec *spec = &deployment->spec;
    if (spec->joins && (spec->listen || spec->http))
        return fail(err, TREADLE_INVALID, "--%s is for a scheduler, and --join starts none",
                    spec->listen ? "listen" : "http");

    bool is_slurm = cli_has_option(cli, "slurm");
    if (is_slurm && cli_has_option(cli, "prefix"))
        return fail(err, TREADLE_INVALID, "--prefix would give each node's workers the same names");
    if (is_slurm && !choose_slurm(&deployment->spec, err))
        return false;

    if (is_slurm || cli_has_option(cli, "foreground") || cli_has_option(cli, "until-eof"))
        return up_in_foreground(cli, deployment, timeout, err);
    return up_detached(cli, deployment, timeout, err);
}

static int up_main(struct cli *cli)
{
    struct error err;
    delegation_pass_on();
    struct deployment deployment;
    bool ok = deployment_init(&deployment, cli, &err) && bring_up(cli, &deployment, &err);
    deployment_free(&deployment);
    return ok ? EXIT_SUCCESS : cli_error_report(&err);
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
        (const struct subcommand_option[]){
            {"devices", "LIST", "a worker for each: GPU indices, UUIDs, or cpu"},
            {"workers", "COUNT", "so many workers, on the devices in turn"},
            {"prefix", "TEXT", "name the workers TEXT0, TEXT1 and so on"},
            {"listen", "HOST:PORT", "where the scheduler listens; by default on loopback"},
            {"http", "HOST:PORT", "where it serves the dashboard and metrics; or none"},
            {"join", NULL, "start only workers, for the cluster file's scheduler"},
            {"foreground", NULL, "stay, log to stderr, and stop them on a signal"},
            {"until-eof", NULL, "the same, and stop them when standard input ends"},
            {"slurm", NULL, "stay, with workers on every node of this allocation"},
            {"timeout", "TIME", "how long they may take to join (default: 2m)"},
            {0},
        },
    .run = up_main,
};
