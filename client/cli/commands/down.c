/*
 * `treadle down`, which stops the daemons that `up` has left running on this machine: a scheduler
 * with its workers, or only workers. It stops nothing until the named values are saved and, if the
 * scheduler is to stop, until it is clear what becomes of unfinished jobs.
 */
#include "client/cli/base/cli.h"
#include "client/cli/base/cli_error.h"
#include "client/cli/base/control.h"
#include "client/cli/cluster/daemon_set.h"
#include "client/cli/cluster/deployment.h"
#include "client/cli/cluster/startup.h"
#include "client/cli/cluster/worker_options.h"
#include "client/cli/jobs/job_summary.h"
#include "client/cli/jobs/job_text.h"
#include "client/cli/ui/print.h"
#include "client/cli/values/value_file.h"
#include "client/cli/values/value_restore.h"
#include "client/cli/values/value_save.h"
#include "common/base/must.h"
#include "common/daemon/kept_settings.h"

#include <signal.h>
#include <unistd.h>

/* ---- Unfinished jobs ---- */

static bool cancel_unfinished_jobs(treadle_client *client, job_list *jobs, struct error *err)
{
    vec_each(job, jobs) {
        if (job_summary_has_ended(job))
            continue;
        print_line(stdout, "%s is being cancelled.", job_text_title(job).text);
        if (!job_summary_cancel(client, job, err))
            return false;
    }
    return true;
}

/* Prints each unfinished job, and fails with `advice` if there is any. */
static bool check_no_unfinished_jobs(const job_list *jobs, const char *advice, struct error *err)
{
    size_t count = 0;
    vec_each(job, jobs) {
        if (!job_summary_has_ended(job)) {
            job_text_print_summary(stdout, job);
            count++;
        }
    }
    if (count > 0)
        return fail(err, TREADLE_FAILED, "the cluster stays up for %zu unfinished job%s; %s", count,
                    plural(count), advice);
    return true;
}

/* Fails if an unfinished job would be lost without the user having asked for that. */
static bool deal_with_jobs(const struct cli *cli, const struct values_folder *folder,
                           struct error *err)
{
    if (cli_has_option(cli, "keep") && !folder->lacks_journal)
        return true; /* the journal keeps them */
    const char *advice = folder->lacks_journal
                             ? "with 'state-dir: none' they cannot be kept, so use --cancel"
                             : "add --cancel, or --keep to resume at the next 'treadle up'";
    job_list jobs = {0};
    bool ok = job_summary_list(cli->client, &jobs, err);
    if (ok && cli_has_option(cli, "cancel"))
        ok = cancel_unfinished_jobs(cli->client, &jobs, err);
    else if (ok)
        ok = check_no_unfinished_jobs(&jobs, advice, err);
    vec_free(&jobs);
    return ok;
}

/* ---- Named values ---- */

static bool wants_values_saved(const struct cli *cli)
{
    return !cli_has_option(cli, "no-save");
}

/* Adds advice to an error in saving, whose cause is cut short to leave room. Always false. */
static bool fail_as_unsaved(struct error *err)
{
    struct error cause = *err;
    return fail(err, TREADLE_FAILED,
                "%.900s. Nothing has been stopped; --no-save stops without saving named values",
                cause.message);
}

/* Without a journal the names are lost. That is an error with --keep, and otherwise a warning. */
static bool report_unsavable_names(const struct cli *cli, struct error *err)
{
    size_t count;
    if (!control_count_names(cli->client, &count, err))
        return false;
    if (count == 0)
        return true;
    error_set(err, TREADLE_FAILED, "with 'state-dir: none', %zu named value%s cannot be kept",
              count, plural(count));
    if (cli_has_option(cli, "keep"))
        return false;
    print_line(stderr, "treadle: %s", err->message);
    return true;
}

/* The journal keeps a named actor's constructor, but nothing can save its state. */
static bool report_named_actors(treadle_client *client, struct error *err)
{
    treadle_cluster *cluster = control_inspect(client, err);
    if (!cluster)
        return false;
    for (size_t i = 0; i < cluster->actor_count; i++) {
        const treadle_actor_info *actor = cluster->actors[i];
        if (*actor->published_as && *actor->worker)
            print_line(stderr, "treadle: the actor '%s' on %s loses its state", actor->published_as,
                       actor->worker);
    }
    treadle_cluster_free(cluster);
    return true;
}

/* ---- The scheduler's machine ---- */

/* Deals with the jobs and the named values. On failure the cluster must stay up. */
static bool prepare_to_stop_cluster(struct cli *cli, const struct deployment *deployment,
                                    struct error *err)
{
    if (cli_has_option(cli, "keep") && !wants_values_saved(cli))
        return true;
    if (!cli_connect_for_control(cli, err))
        return fail_within(err, "cannot tell what would be lost; --keep --no-save stops it anyway");

    struct values_folder folder = deployment_values_folder(deployment);
    if (!deal_with_jobs(cli, &folder, err))
        return false;
    if (!wants_values_saved(cli)) {
        cli_disconnect(cli); /* or the next scheduler would wait for this client to come back */
        return true;
    }
    bool ok = folder.lacks_journal ? report_unsavable_names(cli, err)
                                   : value_save_all(cli->client, folder.path, err);
    if (!ok)
        return fail_as_unsaved(err);
    return report_named_actors(cli->client, err);
}

static bool stop_cluster(struct cli *cli, const struct deployment *deployment, struct error *err)
{
    size_t worker_count = daemon_set_count_running(&deployment->daemons, ROLE_WORKER);
    if (!prepare_to_stop_cluster(cli, deployment, err))
        return false;
    daemon_set_stop(&deployment->daemons, ROLE_SCHEDULER);
    cli_disconnect(cli); /* only now, since the names stay frozen while this client is connected */
    printf("Stopped the scheduler and %zu worker%s.\n", worker_count, plural(worker_count));
    return true;
}

/* The values that the workers still hold can be reached only through a scheduler. */
static bool restart_scheduler(const struct cli *cli, struct deployment *deployment,
                              struct error *err)
{
    deployment->spec.workers = NO_WORKERS;
    if (!deployment_apply_worker_options(deployment, cli, USE_SAVED_OPTIONS, err) ||
        !deployment_start_detached(deployment, DEFAULT_JOIN_TIMEOUT, err))
        return fail_within(err, "cannot start the scheduler again, to save named values");
    return true;
}

/* ---- A machine with only workers ---- */

static bool save_values_of_workers(treadle_client *client, const struct daemon_set *daemons,
                                   const char *folder, struct error *err)
{
    VEC(const char *) names = {0};
    vec_each(process, &daemons->processes)
        if (daemon_process_is_running(process))
            must(vec_push(&names, process->name));
    struct texts workers = {names.items, names.count};
    bool ok = value_save_from_workers(client, folder, workers, err);
    vec_free(&names);
    return ok;
}

/* Gives the saved values to the remaining workers, once the scheduler has seen the others leave. */
static void hand_values_over(treadle_client *client, const struct deployment *deployment,
                             const char *folder)
{
    if (!value_file_any_exists(folder))
        return;
    deployment_await_worker_list(deployment, client);
    value_restore_all(client, folder, stdout);
}

/* `cli` is connected if a scheduler answers. */
static bool stop_workers(const struct cli *cli, const struct deployment *deployment,
                         struct error *err)
{
    const struct daemon_set *daemons = &deployment->daemons;
    size_t worker_count = daemon_set_count_running(daemons, ROLE_WORKER);
    struct values_folder folder = deployment_values_folder(deployment);
    bool saves = wants_values_saved(cli) && cli->client;
    if (saves && !save_values_of_workers(cli->client, daemons, folder.path, err))
        return fail_as_unsaved(err);

    daemon_set_stop(daemons, ROLE_SCHEDULER);
    printf("Stopped %zu worker%s.\n", worker_count, plural(worker_count));
    if (saves)
        hand_values_over(cli->client, deployment, folder.path);
    else if (wants_values_saved(cli))
        puts("No scheduler answers. Unless 'treadle down' has stopped it, and so has saved them, "
             "the named values that were only here are lost.");
    return true;
}

/* ---- The subcommand ---- */

static bool path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static bool has_settings_folder(const char *cluster_file)
{
    return path_exists(kept_settings_path(cluster_file, "").text);
}

/*
 * Makes the next `up` start afresh. Machines may share their home folder, so the settings of the
 * scheduler's machine are left alone if the scheduler still runs or belongs elsewhere.
 */
static void forget_settings(const struct cli *cli, const struct deployment *deployment)
{
    const char *cluster_file = deployment->spec.cluster_file;
    unlink(worker_options_joined_path(cluster_file).text);
    bool is_scheduler_running = cli->client != NULL;
    if (is_scheduler_running || deployment_is_scheduler_remote(deployment))
        return;
    unlink(worker_options_head_path(cluster_file).text);
    if (path_exists(cluster_file) || has_settings_folder(cluster_file))
        kept_settings_forget_scheduler(cluster_file);
}

static bool stop_daemons(struct cli *cli, struct deployment *deployment, struct error *err)
{
    /* Opening the pid file makes its folders, so it is not opened where `up` has never run. */
    const char *cluster_file = deployment->spec.cluster_file;
    bool was_ever_up = path_exists(deployment->log_folder) || has_settings_folder(cluster_file);
    if (was_ever_up && !deployment_open_pid_file(deployment, err))
        return false;
    const struct daemon_set *daemons = &deployment->daemons;
    if (daemon_set_count_running(daemons, ROLE_SCHEDULER) > 0)
        return stop_cluster(cli, deployment, err);

    bool has_other_scheduler = startup_try_connect(&deployment->spec, &cli->client, err);
    if (daemon_set_count_running(daemons, ROLE_WORKER) == 0) {
        if (has_other_scheduler)
            return fail(err, TREADLE_FAILED,
                        "the cluster of %s was not started by 'treadle up' on this machine, or "
                        "runs in the foreground; it stays up",
                        cluster_file);
        puts("No cluster is up.");
        return true;
    }

    bool has_scheduler_died = !has_other_scheduler && daemon_set_find(daemons, SCHEDULER_NAME);
    if (!has_scheduler_died || !wants_values_saved(cli))
        return stop_workers(cli, deployment, err);
    if (!restart_scheduler(cli, deployment, err))
        return fail_as_unsaved(err);
    return stop_cluster(cli, deployment, err);
}

static bool take_down(struct cli *cli, struct deployment *deployment, struct error *err)
{
    if (cli_has_option(cli, "cancel") && cli_has_option(cli, "keep"))
        return fail(err, TREADLE_INVALID, "--cancel and --keep exclude each other");
    if (!stop_daemons(cli, deployment, err))
        return false;
    if (!cli_has_option(cli, "keep"))
        forget_settings(cli, deployment);
    return true;
}

static int down_main(struct cli *cli)
{
    signal(SIGXFSZ, SIG_IGN); /* so that too large a file is an error, as a full disk is */
    struct error err;
    struct deployment deployment;
    bool ok = deployment_init(&deployment, cli, &err) && take_down(cli, &deployment, &err);
    deployment_free(&deployment);
    return ok ? EXIT_SUCCESS : cli_error_report(&err);
}

const struct subcommand down_command = {
    .name = "down",
    .summary = "stop what 'treadle up' has started",
    .description = "Stops the processes that 'treadle up' has started on this machine, and their\n"
                   "tasks. While jobs are unfinished, it must be told what becomes of them. Named\n"
                   "values are saved first, for the next 'treadle up'.\n",
    .examples = "  treadle down\n"
                "  treadle down --cancel\n",
    .options =
        (const struct subcommand_option[]){
            {"cancel", NULL, "cancel unfinished jobs"},
            {"keep", NULL, "keep them, and the settings, for the next 'treadle up'"},
            {"no-save", NULL, "do not save named values"},
            {0},
        },
    .run = down_main,
};
