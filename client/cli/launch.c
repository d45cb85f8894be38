#include "client/cli/launch.h"

#include "client/cli/worker_plan.h"
#include "common/config/settings_table.h"

#include <libgen.h>
#include <limits.h>
#include <uv.h>

/* ---- Command lines. Flags with no value are left out. ---- */

struct command {
    const char *argv[32 + 2 * MAX_SETTINGS];
    size_t count;
    char program[PATH_MAX];
    char flags[MAX_SETTINGS][sizeof(struct setting_variable)]; /* by row of the table */
};

static void add_word(struct command *command, const char *word)
{
    command->argv[command->count++] = word;
}

static void add_flag(struct command *command, const char *flag, const char *value)
{
    if (value && *value) {
        add_word(command, flag);
        add_word(command, value);
    }
}

/* Treadle's programs lie side by side. */
static void add_program(struct command *command, const char *name)
{
    char self[PATH_MAX] = "";
    size_t size = sizeof self;
    uv_exepath(self, &size);
    snprintf(command->program, sizeof command->program, "%s/%s", dirname(self), name);
    add_word(command, command->program);
}

static void add_cluster(struct command *command, const struct launch *launch)
{
    add_flag(command, "--config", launch->config);
    add_flag(command, "--cluster-file", launch->cluster_file);
}

/* A flag that the command has already outranks the list's. */
static void add_settings(struct command *command, const setting_list *list, enum program program)
{
    vec_each(pair, list) {
        const struct setting *setting = setting_find(pair->name, program);
        if (!setting)
            continue;
        char *flag = command->flags[setting - setting_table];
        snprintf(flag, sizeof *command->flags, "--%s", setting->name);
        bool has_flag = false;
        for (size_t i = 0; i < command->count; i++)
            has_flag |= strcmp(command->argv[i], flag) == 0;
        add_flag(command, flag, has_flag ? NULL : pair->value);
    }
}

/* ---- Starting ---- */

const char *slurm_node_count(void)
{
    return getenv("SLURM_JOB_NUM_NODES");
}

static bool start_scheduler(const struct launch *launch, const char *log_level,
                            struct daemons *daemons, struct error *err)
{
    struct command command = {0};
    add_program(&command, "treadle-scheduler");
    add_cluster(&command, launch);
    add_flag(&command, "--listen", launch->listen);
    add_flag(&command, "--http", launch->http);
    add_flag(&command, "--log-level", log_level);
    add_flag(&command, "--state-dir", launch->is_private ? "none" : NULL);
    return daemon_start(daemons, ROLE_SCHEDULER, SCHEDULER_NAME, command.argv, err);
}

static bool is_wanted(const struct launch *launch, const char *worker)
{
    const struct daemon *earlier = launch->earlier ? daemons_find(launch->earlier, worker) : NULL;
    return !launch->earlier || (earlier && !daemon_is_running(earlier));
}

static bool start_workers(const struct launch *launch, const struct plan *plan,
                          const char *log_level, struct daemons *daemons, struct error *err)
{
    vec_each(worker, &plan->workers) {
        if (!is_wanted(launch, worker->name))
            continue;
        struct command command = {0};
        add_program(&command, "treadle-worker");
        add_cluster(&command, launch);
        add_flag(&command, "--name", worker->name);
        add_flag(&command, "--device", worker->device);
        add_flag(&command, "--log-level", log_level);
        if (worker->gpu == NO_GPU) {
            add_flag(&command, "--concurrency", plan->cpu_concurrency);
            add_flag(&command, "--memory-limit", plan->cpu_memory);
        }
        if (launch->worker_settings)
            add_settings(&command, launch->worker_settings, PROGRAM_WORKER);
        if (!daemon_start(daemons, ROLE_WORKER, worker->name, command.argv, err))
            return false;
    }
    return true;
}

/* One `treadle up` on each node, which gets all that the allocation has there. */
static bool start_srun(const struct launch *launch, const char *log_level, struct daemons *daemons,
                       struct error *err)
{
    struct command command = {0};
    add_word(&command, "srun");
    add_flag(&command, "--nodes", slurm_node_count());
    add_flag(&command, "--ntasks", slurm_node_count());
    static const char *const options[] = {
        "--ntasks-per-node=1",  "--overlap", "--mpi=none", "--export=ALL", "--input=all",
        "--kill-on-bad-exit=0", "--wait=0",  "--no-kill"};
    for (size_t i = 0; i < COUNT_OF(options); i++)
        add_word(&command, options[i]);
    add_program(&command, "treadle");
    static const char *const words[] = {"up", "--join", "--until-eof"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        add_word(&command, words[i]);
    add_cluster(&command, launch);
    add_flag(&command, "--devices", launch->devices);
    if (log_level)
        setenv("TREADLE_LOG_LEVEL", log_level, true);
    return daemon_start(daemons, ROLE_LAUNCHER, "srun", command.argv, err);
}

static bool load_worker_settings(const struct launch *launch, struct settings *settings,
                                 struct error *err)
{
    return setting_list_load(launch->worker_settings ?: &(setting_list){0}, PROGRAM_WORKER,
                             (struct setting_override){"config", launch->config}, settings, err);
}

bool launch_daemons(const struct launch *launch, struct daemons *daemons, struct error *err)
{
    struct settings settings;
    if (!load_worker_settings(launch, &settings, err))
        return false;
    const char *level = launch->is_private && settings.log_level == LOG_INFO ? "warning" : NULL;
    struct plan plan = {0};
    bool ok =
        (launch->workers != WORKERS_HERE || plan_workers(&plan, launch, &settings, err)) &&
        (launch->joins || launch->has_scheduler || start_scheduler(launch, level, daemons, err)) &&
        start_workers(launch, &plan, level, daemons, err) &&
        (launch->workers != WORKERS_BY_SRUN || start_srun(launch, level, daemons, err));
    vec_free(&plan.workers);
    settings_free(&settings);
    return ok;
}

/* ---- Waiting ---- */

bool launch_connect(const struct launch *launch, treadle_client **client, struct error *err)
{
    treadle_options options =
        TREADLE_OPTIONS(.config = launch->config, .cluster_file = launch->cluster_file,
                        .connect_timeout = "0");
    return connect_for_control(options, client, err);
}

static bool has_joined(const treadle_cluster *cluster, const struct daemon *daemon)
{
    for (size_t i = 0; i < cluster->worker_count; i++)
        if (daemon->role == ROLE_LAUNCHER || strcmp(cluster->workers[i]->name, daemon->name) == 0)
            return true;
    return daemon->role == ROLE_SCHEDULER;
}

static bool have_all_joined(treadle_client *client, const struct daemons *daemons,
                            struct error *err)
{
    treadle_cluster *cluster;
    if (!succeeded(treadle_inspect(client, 0, 0, &cluster), err))
        return false;
    bool ok = true;
    vec_each(daemon, &daemons->list)
        ok = ok && (has_joined(cluster, daemon) ||
                    fail(err, TREADLE_TIMEOUT, "%s has not joined", daemon->name));
    treadle_cluster_free(cluster);
    return ok;
}

static bool may_go_on(const struct daemons *daemons, struct error *err)
{
    if (is_stop_pending())
        return fail(err, TREADLE_CANCELLED, "interrupted");
    vec_each(daemon, &daemons->list)
        if (!daemon_is_running(daemon))
            return fail_as_ended(daemons, daemon, err);
    return true;
}

bool launch_await(const struct launch *launch, const struct daemons *daemons, uint64_t timeout,
                  struct error *err)
{
    uint64_t deadline = time_after(uv_hrtime(), timeout);
    treadle_client *client = NULL;
    bool is_ready = false;
    while (!is_ready && may_go_on(daemons, err)) {
        uv_sleep(5);
        is_ready = (client || launch_connect(launch, &client, err)) &&
                   have_all_joined(client, daemons, err);
        if (!is_ready && uv_hrtime() >= deadline) {
            error_add_context(err, "gave up after %s", format_duration(timeout).text);
            break;
        }
    }
    treadle_disconnect(client);
    return is_ready;
}
