/*
 * A plan begins with a worker for each device: the devices that the user has listed, or else the
 * visible GPUs, or else the CPU's cores. It is then stretched or cut to the number of workers that
 * the user has asked for, and the workers are named.
 */
#include "client/cli/cluster/worker_plan.h"

#include "common/base/must.h"
#include "common/daemon/host_limits.h"
#include "common/device/gpus.h"
#include "common/text/text.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum {
    CPU_WORKER_GOAL = 8, /* with more cores than this, each worker runs several tasks */
    NAME_PREFIX_SIZE = NAME_LIMIT / 2,
};

/* ---- Devices ---- */

static void add_worker(struct worker_plan *plan, const char *device, size_t gpu)
{
    struct planned_worker worker = {.gpu = gpu};
    snprintf(worker.device, sizeof worker.device, "%s", device);
    must(vec_push(&plan->workers, worker));
}

/* `gpus` is filled when a GPU is first needed, so a list of CPU workers needs no working driver. */
static bool add_listed_device(struct worker_plan *plan, const char *device, gpu_list *gpus,
                              struct error *err)
{
    if (word_equal(device, "cpu")) {
        add_worker(plan, "cpu", NO_GPU);
        return true;
    }
    if (gpus->count == 0 && !gpus_visible(gpus, err))
        return false;
    const struct gpu_info *gpu = gpu_list_find(gpus, device, err);
    if (!gpu)
        return false;
    add_worker(plan, gpu->id, gpu - gpus->items);
    return true;
}

/* The devices in `list` are separated by commas or spaces. */
static bool add_listed_devices(struct worker_plan *plan, const char *list, struct error *err)
{
    gpu_list gpus = {0};
    char *copy = must_copy_text(list), *rest = copy;
    bool ok = true;
    while (ok && rest) {
        const char *device = strsep(&rest, ", ");
        if (*device)
            ok = add_listed_device(plan, device, &gpus, err);
    }
    free(copy);
    vec_free(&gpus);
    if (ok && plan->workers.count == 0)
        return fail(err, TREADLE_INVALID, "--devices needs a list, such as 0,1 or cpu,cpu");
    return ok;
}

static bool add_visible_gpus(struct worker_plan *plan, struct error *err)
{
    gpu_list gpus = {0};
    bool ok = gpus_visible(&gpus, err);
    for (size_t i = 0; ok && i < gpus.count; i++)
        add_worker(plan, gpus.items[i].id, i);
    vec_free(&gpus);
    return ok;
}

/* Adds enough CPU workers to run one task on each core. */
static void add_cpu_workers(struct worker_plan *plan, const struct settings *settings)
{
    uint64_t cores = host_limits_task_cpus(settings);
    uint64_t concurrency = settings->concurrency;
    if (concurrency == 1 && cores > CPU_WORKER_GOAL) {
        uint64_t cores_per_worker = round_up(cores, CPU_WORKER_GOAL) / CPU_WORKER_GOAL;
        concurrency = min_u64(cores_per_worker, CONCURRENCY_LIMIT);
        snprintf(plan->cpu_concurrency, sizeof plan->cpu_concurrency, "%" PRIu64, concurrency);
    }
    uint64_t worker_count = max_u64(cores / concurrency, 1);
    for (uint64_t i = 0; i < worker_count; i++)
        add_worker(plan, "cpu", NO_GPU);
}

/* On success the plan has at least one worker. `devices` may be NULL. */
static bool add_devices(struct worker_plan *plan, const char *devices,
                        const struct settings *settings, struct error *err)
{
    if (devices)
        return add_listed_devices(plan, devices, err);
    if (word_equal(settings->device, "auto")) {
        if (!add_visible_gpus(plan, err))
            return false;
    } else if (!word_equal(settings->device, "cpu")) {
        return add_listed_devices(plan, settings->device, err);
    }
    if (plan->workers.count == 0)
        add_cpu_workers(plan, settings);
    return true;
}

/* Drops workers from the end, or adds workers on the same devices in turn. */
static void set_worker_count(struct worker_plan *plan, uint64_t count)
{
    for (size_t i = 0; plan->workers.count < count; i++) {
        struct planned_worker repeated = plan->workers.items[i];
        must(vec_push(&plan->workers, repeated));
    }
    plan->workers.count = count;
    *plan->cpu_concurrency = '\0'; /* it was chosen for another number of workers */
}

/* How many of the plan's first `count` workers are on `gpu`, which may be NO_GPU. */
static size_t count_workers_on(const struct worker_plan *plan, size_t count, size_t gpu)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        if (plan->workers.items[i].gpu == gpu)
            found++;
    return found;
}

/* ---- Names ---- */

/* Gives the machine's name, without its domain, and a dash: "node3-". */
static void get_machine_prefix(char prefix[static NAME_PREFIX_SIZE])
{
    char host_name[HOST_NAME_MAX + 1] = "";
    gethostname(host_name, sizeof host_name);
    const char *slurm_name = getenv("SLURMD_NODENAME");
    const char *name = slurm_name ? slurm_name : host_name;
    int length = (int)min_u64(strcspn(name, "."), NAME_PREFIX_SIZE - sizeof "-");
    snprintf(prefix, NAME_PREFIX_SIZE, "%.*s-", length, name);
}

/* The names are cpu0, cpu1, gpu0, gpu1 and so on. A second worker on gpu1 is gpu1.2. */
static void name_by_device(struct worker_plan *plan, const char *prefix)
{
    for (size_t i = 0; i < plan->workers.count; i++) {
        struct planned_worker *worker = &plan->workers.items[i];
        size_t earlier = count_workers_on(plan, i, worker->gpu);
        if (worker->gpu == NO_GPU)
            snprintf(worker->name, sizeof worker->name, "%scpu%zu", prefix, earlier);
        else if (earlier == 0)
            snprintf(worker->name, sizeof worker->name, "%sgpu%zu", prefix, worker->gpu);
        else
            snprintf(worker->name, sizeof worker->name, "%sgpu%zu.%zu", prefix, worker->gpu,
                     earlier + 1);
    }
}

static void name_by_number(struct worker_plan *plan, const char *prefix)
{
    for (size_t i = 0; i < plan->workers.count; i++) {
        struct planned_worker *worker = &plan->workers.items[i];
        snprintf(worker->name, sizeof worker->name, "%.*s%zu", NAME_PREFIX_SIZE, prefix, i);
    }
}

static void name_workers(struct worker_plan *plan, const struct startup_spec *spec)
{
    if (spec->prefix) {
        name_by_number(plan, spec->prefix);
        return;
    }
    /* Workers that join must not take the names of another machine's workers. */
    char prefix[NAME_PREFIX_SIZE] = "";
    if (spec->joins)
        get_machine_prefix(prefix);
    name_by_device(plan, prefix);
}

/* ---- The plan ---- */

bool worker_plan_make(struct worker_plan *plan, const struct startup_spec *spec,
                      const struct settings *settings, struct error *err)
{
    if (!add_devices(plan, spec->devices, settings, err))
        return false;
    if (spec->worker_count > 0)
        set_worker_count(plan, spec->worker_count);
    name_workers(plan, spec);
    plan->workers_per_host = max_u64(plan->workers.count, settings->workers_per_host);
    return true;
}

void worker_plan_free(struct worker_plan *plan)
{
    vec_free(&plan->workers);
}
