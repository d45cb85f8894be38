/* `run` and `submit`, which start jobs. */
#include "client/cli/follower.h"
#include "client/cli/keeper.h"
#include "client/cli/watch.h"
#include "client/jobs/job.h"
#include "common/base/must.h"

#include <inttypes.h>

/* X(flag, key in a job file, placeholder, help) */
#define TASK_OPTIONS(X)                                                                     \
    X("name", "name", "NAME", "the name of COMMAND's job and task")                         \
    X("for-each", "for_each", "YAML", "a sweep, such as '{seed: 1..20}'")                   \
    X("retries", "retries", "N", "how often a failed task is run again")                    \
    X("timeout", "timeout", "TIME", "after which a try is stopped, and fails")              \
    X("priority", "priority", "N", "the highest goes first")                                \
    X("gpus", "gpus", "N", "so many GPUs of one host")                                      \
    X("share", "share", "FRACTION", "of a worker: four of 0.25 run at once")                \
    X("workers", "workers", "YAML", "the only ones that may run it: '[gpu0, gpu1]'")        \
    X("resources", "resources", "YAML", "what it holds while it runs: '{licence: 1}'")      \
    X("runs-once", "runs_once", NULL, "fail, rather than run again, if its worker is lost") \
    X("stdout", "stdout", "FILE", "write all of its output there")                          \
    X("stderr", "stderr", "FILE", "the same for its errors")
/* The reader of jobs combines or refuses those that are repeated. */
#define AS_OPTION(flag, key, placeholder, help) {flag, placeholder, help, .is_repeatable = true},
#define AS_KEY(flag, key, placeholder, help) {flag, key, placeholder},

/* ---- Reading ---- */

static const struct {
    const char *flag, *key, *placeholder;
} task_keys[] = {TASK_OPTIONS(AS_KEY)};

typedef VEC(struct job_option) job_options;

static bool gather_task_options(const struct cli *cli, job_options *options, struct error *err)
{
    vec_each(given, &cli->options) {
        for (size_t i = 0; i < COUNT_OF(task_keys); i++) {
            if (strcmp(given->name, task_keys[i].flag) != 0)
                continue;
            if (!cli->command)
                return fail(err, TREADLE_INVALID,
                            "--%s is for a command; in a job file, write '%s:'", task_keys[i].flag,
                            task_keys[i].key);
            const char *value = task_keys[i].placeholder ? given->value : "true";
            must(vec_push(options, (struct job_option){task_keys[i].key, value}));
        }
    }
    return true;
}

static bool read_job(const struct cli *cli, struct job **job, struct error *err)
{
    if (!cli->command == !cli->operands.count)
        return fail(err, TREADLE_INVALID, "%s needs either a job file, or '--' and a command",
                    cli->subcommand->name);
    job_options options = {0};
    *job = NULL;
    if (gather_task_options(cli, &options, err))
        *job = cli->command ? job_from_command(cli->command, options.items, options.count, err)
                            : job_read_file(cli->operands.items[0], err);
    vec_free(&options);
    return *job != NULL;
}

/* ---- submit ---- */

static int submit(struct cli *cli)
{
    struct error err;
    struct job *job = NULL;
    uint64_t id;
    bool ok = read_job(cli, &job, &err) && cli_connect_for_control(cli, &err) &&
              job_submit(job, cli->client, FOLLOW_NOTHING, &id, &err);
    job_destroy(job);
    if (!ok)
        return cli_fail(&err);
    printf("%" PRIu64 "\n", id);
    return EXIT_SUCCESS;
}

const struct subcommand submit_command = {
    .name = "submit",
    .operands = "JOB.yaml | -- COMMAND...",
    .max_operands = 1,
    .summary = "start a job, and print its id",
    .description = "Starts a job, prints only its id, and returns. The job runs on. Its commands\n"
                   "get this folder and environment. The options that describe a task are for a\n"
                   "COMMAND; a job file has keys for them. JOB.yaml may be '-', standard input.\n",
    .examples = "  id=$(treadle submit sweep.yaml) && treadle wait \"$id\"\n"
                "  treadle submit --retries 2 --timeout 1h -- python train.py\n"
                "  treadle submit --for-each '{seed: 1..20}' -- sh -c './train \"$seed\"'\n",
    .options = (const struct cli_option[]){TASK_OPTIONS(AS_OPTION){0}},
    .takes_command = true,
    .run = submit,
};

/* ---- run ---- */

static int submit_and_watch(struct cli *cli, const struct job *job, bool is_private)
{
    struct error err;
    struct job_summary summary = {0};
    if (!cli_connect_for_control(cli, &err))
        return cli_fail(&err);
    catch_interrupts();
    bool shows_output = cli_option(cli, "logs") || (cli->command && !cli->wants_json);
    enum following following = shows_output ? following_for_stdio() : FOLLOW_NOTHING;
    if (!job_submit(job, cli->client, following, &summary.id, &err) ||
        !job_refresh(cli->client, &summary, &err))
        return cli_fail(&err);
    struct watch_options options = {.is_owner = true,
                                    .is_private = is_private,
                                    .shows_output = shows_output,
                                    .deadline = NEVER};
    return watch_job(cli, &summary, options);
}

/* A scheduler is opened to the network only for other nodes. */
static bool choose_address(const struct cli *cli, struct launch *launch, struct error *err)
{
    launch->listen = "127.0.0.1:0";
    if (launch->workers != WORKERS_BY_SRUN)
        return true;
    if (!slurm_node_count())
        return fail(err, TREADLE_INVALID,
                    "--slurm needs an allocation: run it by sbatch or salloc");
    const char *node = getenv("SLURMD_NODENAME"); /* which salloc's shell, elsewhere, lacks */
    if (!node || strcmp(slurm_node_count(), "1") != 0)
        launch->listen = "0.0.0.0:0";
    if (cli_option(cli, "listen"))
        launch->listen = cli_option(cli, "listen");
    return true;
}

static int run_privately(struct cli *cli, const struct job *job, enum worker_source workers)
{
    struct error err;
    struct private_cluster cluster;
    struct launch launch = {cli->config, .devices = cli_option(cli, "devices"), .is_private = true,
                            .workers = workers};
    signal(SIGHUP, SIG_IGN); /* the job would go with this process */
    if (!choose_address(cli, &launch, &err) || !private_cluster_start(&cluster, launch, &err))
        return cli_fail(&err);
    if (workers == WORKERS_BY_SRUN)
        catch_termination();

    cli->cluster_file = cluster.cluster_file;
    int exit_code = submit_and_watch(cli, job, true);
    cli->cluster_file = NULL;
    cli_disconnect(cli);
    private_cluster_stop(&cluster);
    return exit_code;
}

static bool check_options(const struct cli *cli, struct error *err)
{
    bool is_local = cli_option(cli, "local"), is_slurm = cli_option(cli, "slurm");
    if (is_local + is_slurm + (cli->cluster_file != NULL) > 1)
        return fail(err, TREADLE_INVALID, "--local, --slurm and --cluster-file exclude each other");
    if (cli_option(cli, "devices") && !is_local && !is_slurm)
        return fail(err, TREADLE_INVALID, "--devices needs --local or --slurm");
    if (cli_option(cli, "listen") && !is_slurm)
        return fail(err, TREADLE_INVALID, "--listen needs --slurm");
    return !cli_option(cli, "logs") || !cli->wants_json ||
           fail(err, TREADLE_INVALID, "--logs and --json exclude each other");
}

static int run(struct cli *cli)
{
    struct error err;
    struct job *job;
    if (!check_options(cli, &err) || !read_job(cli, &job, &err))
        return cli_fail(&err);
    int exit_code = cli_option(cli, "local")   ? run_privately(cli, job, WORKERS_HERE)
                    : cli_option(cli, "slurm") ? run_privately(cli, job, WORKERS_BY_SRUN)
                                               : submit_and_watch(cli, job, false);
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
        (const struct cli_option[]){
            {"local", NULL, "on a cluster of its own, which ends with the job"},
            {"slurm", NULL, "the same, on every node of this Slurm allocation"},
            {"devices", "LIST", "for those two: GPU indices, UUIDs, or cpu"},
            {"listen", "HOST:PORT", "for --slurm: where the scheduler listens"},
            {"logs", NULL, "print the tasks' output, as it does for a COMMAND"},
            TASK_OPTIONS(AS_OPTION){0},
        },
    .has_json = true,
    .takes_command = true,
    .run = run,
};
