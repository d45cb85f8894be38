#include "client/cli/launch.h"

#include "common/device/gpus.h"
#include "common/must.h"

#include <libgen.h>
#include <limits.h>
#include <unistd.h>
#include <uv.h>

enum {
    CPU_WORKER_GOAL = 8,     /* with more cores than this, each worker runs several tasks */
    CPU_MEMORY_PERCENT = 50, /* the most that the pools of all cpu workers take by default */
    USUAL_MEMORY_PERCENT = 25,
};

/* ---- Command lines. Flags with no value are left out. ---- */

struct command {
    const char *argv[32];
    size_t count;
    char program[PATH_MAX];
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

/* ---- Choosing workers ---- */

struct planned_worker {
    char device[GPU_ID_SIZE];
    char name[NAME_LIMIT + 1];
    size_t gpu; /* its place among the visible ones, or NO_GPU */
};
#define NO_GPU SIZE_MAX

struct plan {
    VEC(struct planned_worker) workers;
    char prefix[NAME_LIMIT / 2];              /* of their names */
    char cpu_concurrency[24], cpu_memory[24]; /* "" to leave the setting alone */
};

static size_t count_on(const struct plan *plan, size_t gpu)
{
    size_t count = 0;
    vec_each(worker, &plan->workers)
        count += worker->gpu == gpu;
    return count;
}

/* They are named cpu0, cpu1, gpu0, gpu1; a second on the same GPU is gpu1.2. */
static void plan_worker(struct plan *plan, const char *device, size_t gpu)
{
    struct planned_worker worker = {.gpu = gpu};
    size_t earlier = count_on(plan, gpu);
    snprintf(worker.device, sizeof worker.device, "%s", device);
    if (gpu == NO_GPU)
        snprintf(worker.name, sizeof worker.name, "%scpu%zu", plan->prefix, earlier);
    else if (earlier == 0)
        snprintf(worker.name, sizeof worker.name, "%sgpu%zu", plan->prefix, gpu);
    else
        snprintf(worker.name, sizeof worker.name, "%sgpu%zu.%zu", plan->prefix, gpu, earlier + 1);
    must(vec_push(&plan->workers, worker));
}

static bool plan_device(struct plan *plan, const char *device, gpu_list *gpus, struct error *err)
{
    if (word_equal(device, "cpu")) {
        plan_worker(plan, "cpu", NO_GPU);
        return true;
    }
    const struct gpu_info *gpu = NULL;
    if ((gpus->count > 0 || gpus_visible(gpus, err)) && (gpu = gpus_find(gpus, device, err)))
        plan_worker(plan, gpu->id, gpu - gpus->items);
    return gpu != NULL;
}

static bool plan_list(struct plan *plan, const char *list, gpu_list *gpus, struct error *err)
{
    char *copy = must_copy_text(list), *rest = copy;
    bool ok = true;
    for (char *device; ok && (device = strsep(&rest, ", "));)
        ok = !*device || plan_device(plan, device, gpus, err);
    free(copy);
    return ok && (plan->workers.count > 0 ||
                  fail(err, TREADLE_INVALID, "--devices needs a list, such as 0,1 or cpu,cpu"));
}

/* Slurm need not confine a job to the cores that it was given. */
static uint64_t count_cores(void)
{
    uint64_t cores = uv_available_parallelism(), allotted = 0;
    const char *text = getenv("SLURM_CPUS_ON_NODE");
    struct error ignored;
    return text && parse_count(text, &allotted, &ignored) ? min_u64(cores, allotted) : cores;
}

/* One task for each core. */
static void plan_cpu_workers(struct plan *plan, const struct settings *settings)
{
    uint64_t cores = count_cores(), concurrency = settings->concurrency;
    if (concurrency == 1 && cores > CPU_WORKER_GOAL) {
        concurrency =
            min_u64(round_up(cores, CPU_WORKER_GOAL) / CPU_WORKER_GOAL, CONCURRENCY_LIMIT);
        snprintf(plan->cpu_concurrency, sizeof plan->cpu_concurrency, "%lu", concurrency);
    }
    for (uint64_t i = 0; i < max_u64(cores / concurrency, 1); i++)
        plan_worker(plan, "cpu", NO_GPU);
}

static bool plan_devices(struct plan *plan, const char *devices, const struct settings *settings,
                         gpu_list *gpus, struct error *err)
{
    bool wants_cpu = word_equal(settings->device, "cpu");
    if (devices || (!wants_cpu && !word_equal(settings->device, "auto")))
        return plan_list(plan, devices ? devices : settings->device, gpus, err);
    if (!wants_cpu && !gpus_visible(gpus, err))
        return false;
    for (size_t i = 0; i < gpus->count; i++)
        plan_worker(plan, gpus->items[i].id, i);
    if (gpus->count == 0)
        plan_cpu_workers(plan, settings);
    return true;
}

static void plan_count(struct plan *plan, uint64_t count)
{
    for (size_t i = 0; plan->workers.count < count; i++) {
        struct planned_worker model = plan->workers.items[i];
        plan_worker(plan, model.device, model.gpu);
    }
    plan->workers.count = count;
    *plan->cpu_concurrency = '\0';
}

static bool plan_workers(struct plan *plan, const struct launch *launch,
                         const struct settings *settings, struct error *err)
{
    if (launch->joins) {
        char host[HOST_NAME_MAX + 1] = "";
        gethostname(host, sizeof host);
        const char *node = getenv("SLURMD_NODENAME");
        if (!node)
            node = host;
        int length = (int)min_u64(strcspn(node, "."), sizeof plan->prefix - 2);
        snprintf(plan->prefix, sizeof plan->prefix, "%.*s-", length, node);
    }
    gpu_list gpus = {0};
    bool ok = plan_devices(plan, launch->devices, settings, &gpus, err);
    vec_free(&gpus);
    if (ok && launch->worker_count)
        plan_count(plan, launch->worker_count);
    for (size_t i = 0; launch->prefix && i < plan->workers.count; i++)
        snprintf(plan->workers.items[i].name, NAME_LIMIT + 1, "%.*s%zu", NAME_LIMIT / 2,
                 launch->prefix, i);

    size_t cpu_count = count_on(plan, NO_GPU);
    if (cpu_count * USUAL_MEMORY_PERCENT > CPU_MEMORY_PERCENT && !settings->memory_limit.bytes &&
        settings->memory_limit.fraction == 0)
        snprintf(plan->cpu_memory, sizeof plan->cpu_memory, "%.3f%%",
                 CPU_MEMORY_PERCENT / (double)cpu_count);
    return ok;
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
    return daemon_start(daemons, ROLE_SCHEDULER, "scheduler", command.argv, err);
}

static bool start_workers(const struct launch *launch, const struct plan *plan,
                          const char *log_level, struct daemons *daemons, struct error *err)
{
    vec_each(worker, &plan->workers) {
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

bool launch_daemons(const struct launch *launch, struct daemons *daemons, struct error *err)
{
    struct settings settings;
    if (!cli_load_settings(&(struct cli){.config = launch->config}, PROGRAM_WORKER, &settings, err))
        return false;
    const char *level = launch->is_private && settings.log_level == LOG_INFO ? "warning" : NULL;
    struct plan plan = {0};
    bool ok = (launch->workers != WORKERS_HERE || plan_workers(&plan, launch, &settings, err)) &&
              (launch->joins || start_scheduler(launch, level, daemons, err)) &&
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
    sigset_t pending;
    sigpending(&pending);
    if (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM))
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
