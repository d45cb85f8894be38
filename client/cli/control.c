/* `wait`, `cancel` and `rerun`, which act on a job that has been submitted. */
#include "client/cli/report.h"
#include "client/cli/watch.h"

#include <uv.h>

static bool find(struct cli *cli, struct job_summary *job, struct error *err)
{
    return cli_connect_for_control(cli, err) &&
           job_find(cli->client, cli->operands.items[0], job, err);
}

static int print_state(const struct cli *cli, const struct job_summary *job)
{
    if (cli->wants_json)
        print_json(job_to_json(job));
    else
        print_job(stdout, job);
    return EXIT_SUCCESS;
}

static int wait_for_job(struct cli *cli)
{
    struct error err;
    struct job_summary job;
    uint64_t timeout = NEVER;
    if (!cli_duration(cli, "timeout", &timeout, &err) || !find(cli, &job, &err))
        return cli_fail(&err);
    return watch_job(cli, &job,
                     (struct watch_options){.deadline = time_after(uv_hrtime(), timeout)});
}

const struct subcommand wait_command = {
    .name = "wait",
    .operands = "ID",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "wait for a job to end",
    .description = "Shows a job's progress until it ends, and exits with 0 only if every task has\n"
                   "succeeded. Ctrl-C leaves the job running. An ID may be 'last'.\n",
    .examples = "  treadle wait 3 && ./collect.sh\n"
                "  treadle wait --timeout 10m --json last\n",
    .options =
        (const struct cli_option[]){
            {"timeout", "TIME", "give up after this long, with exit code 124"},
            {0},
        },
    .has_json = true,
    .run = wait_for_job,
};

/* The scheduler cancels a job in parts, and only after the last can it be run again. */
static bool cancel_and_await(treadle_client *client, struct job_summary *job, struct error *err)
{
    bool ok = job_has_ended(job) || job_cancel(client, job, err);
    for (struct pace pace = pace_start(); ok && !job_has_ended(job);) {
        pace_pause(pace);
        ok = job_refresh(client, job, err);
    }
    return ok;
}

static int cancel(struct cli *cli)
{
    struct error err;
    struct job_summary job;
    if (!find(cli, &job, &err) || !cancel_and_await(cli->client, &job, &err))
        return cli_fail(&err);
    return print_state(cli, &job);
}

const struct subcommand cancel_command = {
    .name = "cancel",
    .operands = "ID",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "stop a job",
    .description = "Stops a job's running tasks, cancels those that wait, and returns once all\n"
                   "have ended. A job that has ended stays as it is. An ID may be 'last'.\n",
    .examples = "  treadle cancel 3\n",
    .has_json = true,
    .run = cancel,
};

static int rerun(struct cli *cli)
{
    struct error err;
    struct job_summary job;
    if (!find(cli, &job, &err))
        return cli_fail(&err);
    bool watches = !cli_option(cli, "detach");
    if (watches)
        catch_interrupts();
    struct watch_options options = {.is_owner = true,
                                    .is_rerun = true,
                                    .succeeded_before = job.counts[STEP_SUCCEEDED],
                                    .deadline = NEVER};
    if (!job_has_succeeded(&job) && !job_rerun(cli->client, &job, &err))
        return cli_fail(&err);
    if (!watches)
        return print_state(cli, &job);
    return watch_job(cli, &job, options);
}

const struct subcommand rerun_command = {
    .name = "rerun",
    .operands = "ID",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "run again the tasks of a job that have not succeeded",
    .description =
        "Runs again the failed, skipped and cancelled tasks of a job that has ended, and\n"
        "shows progress as 'treadle run' does. The job keeps its id, and its commands,\n"
        "folder and environment as they were submitted. An ID may be 'last'.\n",
    .examples = "  treadle rerun 3\n",
    .options =
        (const struct cli_option[]){
            {"detach", NULL, "return at once", 'd'},
            {0},
        },
    .has_json = true,
    .run = rerun,
};
