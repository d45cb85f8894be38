#include "client/cli/worker_plan.h"

#include "common/base/must.h"

#include <limits.h>
#include <unistd.h>
#include <uv.h>

enum {
    CPU_WORKER_GOAL = 8,     /* with more cores than this, each worker runs several tasks */
    CPU_MEMORY_PERCENT = 50, /* the most that the pools of all cpu workers take by default */
    USUAL_MEMORY_PERCENT = 25,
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

bool plan_workers(struct plan *plan, const struct launch *launch, const struct settings *settings,
                  struct error *err)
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
