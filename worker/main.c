/* treadle-worker: pins one device, and works for the scheduler of the cluster file. */
#include "common/daemon/command_line.h"
#include "common/device/affinity.h"
#include "worker/driver/daemon.h"

/* ---- The device ---- */

static void move_near(const struct gpu_info *gpu, const struct logger *log)
{
    struct error err;
    struct nvml *nvml = nvml_open(&err);
    struct affinity wanted = nvml ? affinity_of(nvml, gpu) : (struct affinity){.node = -1};
    nvml_close(nvml);

    struct affinity given = affinity_apply(wanted);
    if (CPU_COUNT(&given.cpus) > 0)
        log_info(log, "running on CPUs %s, near the GPU", format_cpus(&given.cpus).text);
    else if (CPU_COUNT(&wanted.cpus) > 0)
        log_warning(log, "this process may use none of the CPUs near its GPU, which are %s",
                    format_cpus(&wanted.cpus).text);
    if (given.node >= 0)
        log_info(log, "preferring the memory of NUMA node %d", given.node);
}

/* All else comes before CUDA starts, which fixes what it sees and where its threads run. */
static struct device *open_gpu(const struct settings *settings, const char *id,
                               const struct logger *log, struct error *err)
{
    gpu_list gpus;
    const struct gpu_info *gpu = gpus_visible(&gpus, err) ? gpus_find(&gpus, id, err) : NULL;
    struct device *device = NULL;
    if (gpu && gpus_expose(&gpus, gpu, err)) {
        if (settings->affinity)
            move_near(gpu, log);
        device = device_open(gpu->id, err);
    } else {
        error_add_context(err, "cannot use device '%s'", id);
    }
    vec_free(&gpus);
    return device;
}

static struct device *open_device(const struct settings *settings, const struct logger *log,
                                  struct error *err)
{
    if (word_equal(settings->device, "cpu"))
        return device_open("cpu", err);
    if (!word_equal(settings->device, "auto"))
        return open_gpu(settings, settings->device, log, err);

    /* A GPU that is there but does not work is an error, not a reason to be slow in silence. */
    struct device *gpu = open_gpu(settings, "0", log, err);
    if (gpu || err->status != TREADLE_NOT_FOUND)
        return gpu;
    log_info(log, "using the cpu, since it %s", err->message);
    return device_open("cpu", err);
}

/* ---- Working ---- */

/* The default leaves headroom: executors' contexts and UCX's staging lie outside the pool. */
static bool choose_memory_limit(const struct settings *settings, const struct device *device,
                                uint64_t *limit, struct error *err)
{
    *limit = amount_of(settings->memory_limit, device->total_bytes);
    if (*limit == 0)
        *limit = device->is_gpu ? device->free_bytes / 5 * 4 : device->total_bytes / 4;
    return *limit <= device->total_bytes ||
           fail(err, TREADLE_INVALID, "the memory limit, %s, is more than the %s that %s has",
                format_size(*limit).text, format_size(device->total_bytes).text, device->model);
}

/* What a lost scheduler asked for is of no use to the next, so the worker starts afresh. */
static bool work(const struct settings *settings, struct device *device, const struct logger *log,
                 struct error *err)
{
    uint64_t memory_limit;
    if (!choose_memory_limit(settings, device, &memory_limit, err))
        return false;
    device->ops->bind(device);
    for (;;) {
        struct spill_store store;
        struct daemon daemon = {settings, device, &store, .memory_limit = memory_limit};
        bool has_started = spill_store_open(&store, settings, device, log, err);
        bool was_stopped = has_started && daemon_run(&daemon, err);
        spill_store_close(&store);
        if (was_stopped || !has_started || err->status != TREADLE_LOST)
            return was_stopped;
        log_warning(log, "%s; starting afresh", err->message);
    }
}

int main(int argc, char **argv)
{
    struct settings settings;
    int exit_code;
    daemon_prepare();
    if (!command_line_load(&settings, PROGRAM_WORKER, argc, argv, &exit_code))
        return exit_code;
    struct logger log = daemon_logger(*settings.name ? settings.name : "worker", &settings);

    struct error err;
    struct device *device = open_device(&settings, &log, &err);
    bool ok = device && work(&settings, device, &log, &err);
    if (ok)
        log_info(&log, "stopped");
    else
        log_error(&log, "%s", err.message);
    device_close(device);
    settings_free(&settings);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
