/* `down`, which stops nothing until it is settled what becomes of jobs and named values. */
#include "client/cli/named_values.h"
#include "client/cli/report.h"
#include "client/cli/site.h"
#include "common/base/must.h"

#include <unistd.h>

/* ---- Jobs ---- */

/* `advice` is for a user who has said nothing that settles them. */
static bool settle_jobs(struct cli *cli, const char *advice, struct error *err)
{
    job_list jobs = {0};
    bool ok = jobs_list(cli->client, &jobs, err);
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
    return ok && (unfinished == 0 ||
                  fail(err, TREADLE_FAILED, "the cluster stays up for %zu unfinished job%s; %s",
                       unfinished, plural(unfinished), advice));
}

/* ---- Named values ---- */

static bool fail_as_unsaved(struct error *err)
{
    struct error cause = *err;
    return fail(err, TREADLE_FAILED,
                "%.900s. Nothing has been stopped; --no-save stops without saving named values",
                cause.message);
}

static bool settle_names_without_journal(const struct cli *cli, struct error *err)
{
    treadle_cluster *cluster;
    if (!succeeded(treadle_inspect(cli->client, 0, REQUEST_TIMEOUT_MS, &cluster), err))
        return false;
    size_t count = cluster->name_count;
    treadle_cluster_free(cluster);
    if (count == 0)
        return true;
    error_set(err, TREADLE_FAILED, "with 'state-dir: none', %zu named value%s cannot be kept",
              count, plural(count));
    if (cli_option(cli, "keep"))
        return false;
    print_line(stderr, "treadle: %s", err->message);
    return true;
}

/* ---- The scheduler's machine ---- */

/* Only through a scheduler can the values be had that its workers still hold. */
static bool revive_scheduler(const struct cli *cli, struct site *site, struct error *err)
{
    site->launch.workers = NO_WORKERS;
    return (recipe_follow(&site->recipe, cli, true, &site->launch, err) &&
            site_start_detached(site, JOIN_TIME, err)) ||
           fail_within(err, "cannot start the scheduler again, to save named values");
}

static bool prepare_cluster(struct cli *cli, const struct site *site, struct error *err)
{
    bool keeps = cli_option(cli, "keep"), saves = !cli_option(cli, "no-save");
    if (keeps && !saves)
        return true;
    if (!cli_connect_for_control(cli, err))
        return fail_within(err, "cannot tell what would be lost; --keep --no-save stops it anyway");

    struct values_folder folder = site_values_folder(site);
    const char *advice = folder.lacks_journal
                             ? "with 'state-dir: none' they cannot be kept, so use --cancel"
                             : "add --cancel, or --keep to resume at the next 'treadle up'";
    if ((!keeps || folder.lacks_journal) && !settle_jobs(cli, advice, err))
        return false;
    if (!saves) {
        cli_disconnect(cli); /* or the next scheduler would wait for this client */
        return true;
    }
    return (folder.lacks_journal ? settle_names_without_journal(cli, err)
                                 : named_values_save_all(cli->client, folder.text, err)) ||
           fail_as_unsaved(err);
}

static bool stop_cluster(struct cli *cli, const struct site *site, struct error *err)
{
    size_t workers = daemons_count(&site->daemons, ROLE_WORKER);
    if (!prepare_cluster(cli, site, err))
        return false;
    daemons_stop(&site->daemons, ROLE_SCHEDULER);
    cli_disconnect(cli);
    printf("Stopped the scheduler and %zu worker%s.\n", workers, plural(workers));
    return true;
}

/* ---- A machine with only workers ---- */

static bool save_from_workers(const struct cli *cli, const struct site *site, const char *folder,
                              struct error *err)
{
    VEC(const char *) names = {0};
    vec_each(daemon, &site->daemons.list)
        if (daemon_is_running(daemon))
            must(vec_push(&names, daemon->name));
    bool ok =
        named_values_save_from(cli->client, folder, (struct texts){names.items, names.count}, err);
    vec_free(&names);
    return ok || fail_as_unsaved(err);
}

/* The cluster goes on, so its other workers get the values once it has noticed that these have
 * gone. */
static void hand_over(const struct cli *cli, const struct site *site, const char *folder)
{
    if (!named_values_are_saved(folder))
        return;
    site_await_agreement(site, cli->client);
    named_values_restore(cli->client, folder, stdout);
}

static bool stop_workers(const struct cli *cli, const struct site *site, struct error *err)
{
    size_t workers = daemons_count(&site->daemons, ROLE_WORKER);
    struct values_folder folder = site_values_folder(site);
    bool saves = !cli_option(cli, "no-save");
    if (saves && cli->client && !save_from_workers(cli, site, folder.text, err))
        return false;
    daemons_stop(&site->daemons, ROLE_SCHEDULER);
    printf("Stopped %zu worker%s.\n", workers, plural(workers));
    if (saves && cli->client)
        hand_over(cli, site, folder.text);
    else if (saves)
        puts("No scheduler answers. Unless 'treadle down' has stopped it, and so has saved them, "
             "the named values that were only here are lost.");
    return true;
}

/* ---- The command ---- */

/* A home folder may be shared, so the scheduler's settings are left to its own machine. */
static void forget_settings(const struct cli *cli, const struct site *site)
{
    const char *cluster_file = site->launch.cluster_file;
    unlink(recipe_path(cluster_file, true).text);
    bool scheduler_runs = cli->client != NULL;
    if (scheduler_runs || site_is_remote(site))
        return;
    unlink(recipe_path(cluster_file, false).text);
    if (access(cluster_file, F_OK) == 0 ||
        access(kept_settings_path(cluster_file, "").text, F_OK) == 0)
        kept_settings_forget_scheduler(cluster_file);
}

static bool take_down(struct cli *cli, struct site *site, struct error *err)
{
    bool was_up = access(site->logs, F_OK) == 0 ||
                  access(kept_settings_path(site->launch.cluster_file, "").text, F_OK) == 0;
    if (was_up && !site_open_record(site, err))
        return false;
    if (daemons_count(&site->daemons, ROLE_SCHEDULER) > 0)
        return stop_cluster(cli, site, err);

    bool answers = launch_connect(&site->launch, &cli->client, err);
    if (daemons_count(&site->daemons, ROLE_WORKER) == 0) {
        if (answers)
            return fail(err, TREADLE_FAILED,
                        "the cluster of %s was not started by 'treadle up' on this machine, or "
                        "runs in the foreground; it stays up",
                        site->launch.cluster_file);
        puts("No cluster is up.");
        return true;
    }
    if (answers || !daemons_find(&site->daemons, SCHEDULER_NAME) || cli_option(cli, "no-save"))
        return stop_workers(cli, site, err);
    return (revive_scheduler(cli, site, err) || fail_as_unsaved(err)) &&
           stop_cluster(cli, site, err);
}

static int down(struct cli *cli)
{
    struct error err;
    struct site site;
    signal(SIGXFSZ, SIG_IGN); /* a file that is too large is an error like a full disk */
    bool ok = site_init(&site, cli, &err) &&
              (!cli_option(cli, "cancel") || !cli_option(cli, "keep") ||
               fail(&err, TREADLE_INVALID, "--cancel and --keep exclude each other")) &&
              take_down(cli, &site, &err);
    if (ok && !cli_option(cli, "keep"))
        forget_settings(cli, &site);
    site_free(&site);
    return ok ? EXIT_SUCCESS : cli_fail(&err);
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
        (const struct cli_option[]){
            {"cancel", NULL, "cancel unfinished jobs"},
            {"keep", NULL, "keep them, and the settings, for the next 'treadle up'"},
            {"no-save", NULL, "do not save named values"},
            {0},
        },
    .run = down,
};
