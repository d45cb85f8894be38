/*
 * `treadle submit` and `treadle run`, which start a job from a job file or from a command. `run`
 * then watches the job, and can first start a private cluster for it.
 */
#include "client/cli/base/cli.h"
#include "client/cli/base/cli_error.h"
#include "client/cli/cluster/private_cluster.h"
#include "client/cli/cluster/startup.h"
#include "client/cli/follow/follower.h"
#include "client/cli/follow/watch.h"
#include "client/cli/jobs/job_check.h"
#include "client/cli/jobs/job_summary.h"
#include "client/jobs/job_file.h"
#include "client/jobs/job_from_command.h"
#include "client/jobs/job_submit.h"
#include "client/jobs/parse/scalar.h"
#include "client/jobs/plan/job.h"
#include "common/base/must.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <uv.h>

/*
 * The options that describe the task of a "-- COMMAND". Each stands for a key of a job file:
 * X(flag, key, placeholder, help).
 */
#define TASK_OPTIONS(X)                                                                     \
    X("name", "name", "NAME", "the name of COMMAND's job and task")                         \
    X("for-each", "for_each", "YAML", "a sweep, such as '{seed: 1..20}'")                   \
    X("retries", "retries", "N", "how often a failed task is run again")                    \
    X("timeout", "timeout", "TIME", "after which a try is stopped, and fails")              \
    X("gpus", "gpus", "N", "so many GPUs of one host; 0 runs it on the CPU")                \
    X("share", "share", "FRACTION", "of a worker: four of 0.25 run at once")                \
    X("cpus", "cpus", "N", "the cores that it holds")                                       \
    X("host-memory", "host_memory", "SIZE", "the RAM that it holds, such as 16GB")          \
    X("workers", "workers", "YAML", "the only ones that may run it: '[gpu0, gpu1]'")        \
    X("resources", "resources", "YAML", "what it holds while it runs: '{licence: 1}'")      \
    X("runs-once", "runs_once", NULL, "fail, rather than run again, if its worker is lost") \
    X("stdout", "stdout", "FILE", "write all of its output there")                          \
    X("stderr", "stderr", "FILE", "the same for its errors")

#define PRIORITY_OPTION                                                         \
    {                                                                           \
        "priority", "N", "among jobs, the highest goes first; the default is 0" \
    }

/* All may be repeated here, since job_from_command() combines or refuses a repeated key. */
#define AS_OPTION(flag, key, placeholder, help) {flag, placeholder, help, .is_repeatable = true},
#define AS_TASK_KEY(flag, key, placeholder, help) {flag, key, placeholder},

static const struct task_key {
    const char *flag, *key;
    const char *placeholder; /* NULL for a flag that takes no value, and sets its key to true */
} task_keys[] = {TASK_OPTIONS(AS_TASK_KEY)};

/* ---- Reading the job ---- */

/* Returns NULL if the flag is not one of TASK_OPTIONS. */
static const struct task_key *find_task_key(const char *flag)
{
    for (size_t i = 0; i < COUNT_OF(task_keys); i++)
        if (strcmp(task_keys[i].flag, flag) == 0)
            return &task_keys[i];
    return NULL;
}

static struct job *read_command_job(const struct cli *cli, struct error *err)
{
    VEC(struct job_option) options = {0};
    vec_each(given, &cli->options) {
        const struct task_key *task_key = find_task_key(given->name);
        if (!task_key)
            continue;
        struct job_option option = {task_key->key, task_key->placeholder ? given->value : "true"};
        must(vec_push(&options, option));
    }
    struct job *job = job_from_command(cli->command, options.items, options.count, err);
    vec_free(&options);
    return job;
}

static struct job *read_file_job(const struct cli *cli, const char *path, struct error *err)
{
    vec_each(given, &cli->options) {
        const struct task_key *task_key = find_task_key(given->name);
        if (task_key) {
            error_set(err, TREADLE_INVALID, "--%s is for a command; in a job file, write '%s:'",
                      task_key->flag, task_key->key);
            return NULL;
        }
    }
    return job_file_read(path, err);
}

static struct job *read_tasks(const struct cli *cli, struct error *err)
{
    const char *path = cli_operand(cli, 0);
    if (path && !cli->command)
        return read_file_job(cli, path, err);
    if (cli->command && !path)
        return read_command_job(cli, err);
    error_set(err, TREADLE_INVALID, "%s needs either a job file, or '--' and a command",
              cli->subcommand->name);
    return NULL;
}

/* Returns the job that the command line gives, to be freed with job_destroy(); or NULL. */
static struct job *read_job(const struct cli *cli, struct error *err)
{
    const char *priority_text = cli_option(cli, "priority");
    int32_t priority = 0;
    if (priority_text && !scalar_parse_priority(priority_text, &priority)) {
        error_set(err, TREADLE_INVALID, "--priority " PRIORITY_RULE);
        return NULL;
    }
    struct job *job = read_tasks(cli, err);
    if (job && priority_text)
        job->priority = priority;
    return job;
}

/* ---- submit ---- */

static int submit_main(struct cli *cli)
{
    struct error err;
    struct job *job = read_job(cli, &err);
    if (!job)
        return cli_error_report(&err);
    uint64_t id;
    bool ok = cli_connect_for_control(cli, &err) &&
              job_submit(job, cli->client, FOLLOW_NOTHING, &id, &err);
    job_destroy(job);
    if (!ok)
        return cli_error_report(&err);
    printf("%" PRIu64 "\n", id);
    return EXIT_SUCCESS;
}

const struct subcommand submit_command = {
    .name = "submit",
    .operands = "JOB.yaml | -- COMMAND...",
    .max_operands = 1,
    .summary = "start a job, and print its id",
    .description =
        "Starts a job, prints only its id, and returns. The job runs on. Its commands\n"
        "get this folder and environment. The options from --name to --stderr are for a\n"
        "COMMAND; a job file has keys for them. JOB.yaml may be '-', standard input.\n",
    .examples = "  id=$(treadle submit sweep.yaml) && treadle wait \"$id\"\n"
                "  treadle submit --retries 2 --timeout 1h -- python train.py\n"
                "  treadle submit --for-each '{seed: 1..20}' -- sh -c './train \"$seed\"'\n",
    .options = (const struct subcommand_option[]){PRIORITY_OPTION, TASK_OPTIONS(AS_OPTION){0}},
    .takes_command = true,
    .run = submit_main,
};

/* ---- run ---- */

static bool wants_private_cluster(const struct cli *cli)
{
    return cli_has_option(cli, "local") || cli_has_option(cli, "slurm");
}

/* Returns the exit code. */
static int submit_and_watch(struct cli *cli, const struct job *job)
{
    struct error err;
    if (!cli_connect_for_control(cli, &err))
        return cli_error_report(&err);

    /* A local cluster has all its workers by now. Slurm's nodes may still be starting theirs. */
    bool is_local = cli_has_option(cli, "local");
    if (is_local && !job_check_all(cli->client, job, &err))
        return cli_error_report(&err);
    uint64_t join_deadline = is_local ? 0 : uv_hrtime() + DEFAULT_JOIN_TIMEOUT;
    watch_catch_interrupts();

    bool shows_output = cli_has_option(cli, "logs") || (cli->command && !cli->wants_json);
    enum following following = shows_output ? follower_mode() : FOLLOW_NOTHING;
    struct job_summary summary = {0};
    if (!job_submit(job, cli->client, following, &summary.id, &err) ||
        !job_summary_refresh(cli->client, &summary, &err))
        return cli_error_report(&err);
    struct watch_options options = {.is_owner = true,
                                    .is_private = wants_private_cluster(cli),
                                    .shows_output = shows_output,
                                    .deadline = NEVER,
                                    .job = job,
                                    .join_deadline = join_deadline};
    return watch_job(cli, &summary, options);
}

/* Returns the exit code. */
static int run_on_private_cluster(struct cli *cli, const struct job *job)
{
    struct error err;
    bool is_slurm = cli_has_option(cli, "slurm");
    struct startup_spec spec = {
        .config = cli->config,
        .is_private = true,
        .listen = is_slurm ? cli_option(cli, "listen") : "127.0.0.1:0",
        .workers = WORKERS_HERE,
        .devices = cli_option(cli, "devices"),
    };
    if (is_slurm && !startup_choose_slurm(&spec, &err))
        return cli_error_report(&err);
    signal(SIGHUP, SIG_IGN); /* or a dropped terminal would end this process, and the job with it */
    struct private_cluster cluster;
    if (!private_cluster_start(&cluster, spec, &err))
        return cli_error_report(&err);
    if (is_slurm)
        watch_catch_termination();

    cli->cluster_file = cluster.cluster_file;
    int exit_code = submit_and_watch(cli, job);
    cli->cluster_file = NULL;
    cli_disconnect(cli);
    private_cluster_stop(&cluster);
    return exit_code;
}

static bool check_run_options(const struct cli *cli, struct error *err)
{
    bool is_local = cli_has_option(cli, "local"), is_slurm = cli_has_option(cli, "slurm");
    bool is_private = wants_private_cluster(cli);
    if ((is_local && is_slurm) || (is_private && cli->cluster_file))
        return fail(err, TREADLE_INVALID, "--local, --slurm and --cluster-file exclude each other");
    if (cli_has_option(cli, "devices") && !is_private)
        return fail(err, TREADLE_INVALID, "--devices needs --local or --slurm");
    if (cli_has_option(cli, "listen") && !is_slurm)
        return fail(err, TREADLE_INVALID, "--listen needs --slurm");
    if (cli_has_option(cli, "logs") && cli->wants_json)
        return fail(err, TREADLE_INVALID, "--logs and --json exclude each other");
    return true;
}

static int run_main(struct cli *cli)
{
    struct error err;
    if (!check_run_options(cli, &err))
        return cli_error_report(&err);
    struct job *job = read_job(cli, &err);
    if (!job)
        return cli_error_report(&err);
    int exit_code =
        wants_private_cluster(cli) ? run_on_private_cluster(cli, job) : submit_and_watch(cli, job);
    job_destroy(job);
    return exit_code;
}

const struct subcommand run_command = {
    .name = "run",
    .operands = "JOB.yaml | -- COMMAND...",
    .max_operands = 1,
    .summary = "run a job, and show its progress",
    .description = "Submits a job, shows its progress, and exits with 0 only if every task has\n"
                   "succeeded. Ctrl-C cancels the job; a dropped connection or a closed pipe does\n"
                   "not. The options from --name to --stderr are for a COMMAND.\n",
    .examples = "  treadle run sweep.yaml\n"
                "  treadle run --local --devices 0,1 sweep.yaml\n"
                "  treadle run --gpus 2 -- torchrun --nproc-per-node 2 train.py\n"
                "  sbatch --nodes 4 --gpus-per-node 8 --wrap 'treadle run --slurm sweep.yaml'\n",
    .options =
        (const struct subcommand_option[]){
            {"local", NULL, "on a cluster of its own, which ends with the job"},
            {"slurm", NULL, "the same, on every node of this Slurm allocation"},
            {"devices", "LIST", "for those two: GPU indices, UUIDs, or cpu"},
            {"listen", "HOST:PORT", "for --slurm: where the scheduler listens"},
            {"logs", NULL, "print the tasks' output, as it does for a COMMAND"},
            PRIORITY_OPTION,
            TASK_OPTIONS(AS_OPTION){0},
        },
    .has_json = true,
    .takes_command = true,
    .run = run_main,
};
