/* `treadle wait`, `treadle cancel` and `treadle rerun`, which act on a job that exists already. */
#include "client/cli/base/cli.h"
#include "client/cli/base/cli_error.h"
#include "client/cli/follow/poll_delay.h"
#include "client/cli/follow/watch.h"
#include "client/cli/jobs/job_json.h"
#include "client/cli/jobs/job_summary.h"
#include "client/cli/jobs/job_text.h"
#include "client/cli/ui/print.h"
#include "proto/messages/step_state.h"

#include <uv.h>

/* Connects, and finds the job that the operand names. */
static bool find_job(struct cli *cli, struct job_summary *job, struct error *err)
{
    return cli_connect_for_control(cli, err) &&
           job_summary_find(cli->client, cli_operand(cli, 0), job, err);
}

static void print_job(const struct cli *cli, const struct job_summary *job)
{
    if (cli->wants_json)
        print_json(job_json_of_summary(job));
    else
        job_text_print_summary(stdout, job);
}

/* ---- wait ---- */

static int wait_main(struct cli *cli)
{
    struct error err;
    struct job_summary job;
    uint64_t timeout = NEVER;
    if (!cli_duration_option(cli, "timeout", &timeout, &err) || !find_job(cli, &job, &err))
        return cli_error_report(&err);
    struct watch_options options = {.deadline = time_after(uv_hrtime(), timeout)};
    return watch_job(cli, &job, options);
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
        (const struct subcommand_option[]){
            {"timeout", "TIME", "give up after this long, with exit code 124"},
            {0},
        },
    .has_json = true,
    .run = wait_main,
};

/* ---- cancel ---- */

/* The scheduler cancels a job in batches, and the job can be run again only after the last. */
static bool cancel_and_await_end(treadle_client *client, struct job_summary *job, struct error *err)
{
    if (job_summary_has_ended(job))
        return true;
    if (!job_summary_cancel(client, job, err))
        return false;
    uint64_t started_at = uv_hrtime();
    while (!job_summary_has_ended(job)) {
        poll_delay_sleep(started_at);
        if (!job_summary_refresh(client, job, err))
            return false;
    }
    return true;
}

static int cancel_main(struct cli *cli)
{
    struct error err;
    struct job_summary job;
    if (!find_job(cli, &job, &err) || !cancel_and_await_end(cli->client, &job, &err))
        return cli_error_report(&err);
    print_job(cli, &job);
    return EXIT_SUCCESS;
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
    .run = cancel_main,
};

/* ---- rerun ---- */

static int rerun_main(struct cli *cli)
{
    struct error err;
    struct job_summary job;
    if (!find_job(cli, &job, &err))
        return cli_error_report(&err);
    bool detaches = cli_has_option(cli, "detach");
    if (!detaches)
        watch_catch_interrupts();

    uint64_t succeeded_before = job.counts[STEP_SUCCEEDED];
    if (!job_summary_has_succeeded(&job)) {
        if (!job_summary_rerun(cli->client, &job, &err))
            return cli_error_report(&err);
    }
    if (detaches) {
        print_job(cli, &job);
        return EXIT_SUCCESS;
    }
    struct watch_options options = {.is_owner = true,
                                    .is_rerun = true,
                                    .succeeded_before = succeeded_before,
                                    .deadline = NEVER};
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
        (const struct subcommand_option[]){
            {"detach", NULL, "return at once", .letter = 'd'},
            {0},
        },
    .has_json = true,
    .run = rerun_main,
};
