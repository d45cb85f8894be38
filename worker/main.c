/* treadle-worker: opens one device, and runs tasks on it for the cluster file's scheduler. */
#include "common/daemon/command_line.h"
#include "common/daemon/daemon.h"
#include "common/daemon/daemon_logger.h"
#include "common/device/affinity.h"
#include "common/device/gpus.h"
#include "common/text/text.h"
#include "worker/driver/driver.h"
#include "worker/driver/gpu_trial.h"
#include "worker/driver/limits.h"
#include "worker/driver/spill_store.h"

#include <stdlib.h>
#include <unistd.h>

/* ---- The device ---- */

/* Binds the process to the CPUs and the NUMA node that are nearest to the GPU, as far as it may. */
static void run_near_gpu(const struct gpu_info *gpu, const struct logger *log)
{
    struct error err;
    struct nvml *nvml = nvml_open(&err);
    struct affinity wanted = nvml ? affinity_of(nvml, gpu) : (struct affinity){.node = -1};
    nvml_close(nvml);

    struct affinity given = affinity_apply(wanted);
    if (CPU_COUNT(&given.cpus) > 0)
        log_info(log, "running on CPUs %s, near the GPU", affinity_format_cpus(&given.cpus).text);
    else if (CPU_COUNT(&wanted.cpus) > 0)
        log_warning(log, "this process may use none of the CPUs near its GPU, which are %s",
                    affinity_format_cpus(&wanted.cpus).text);
    if (given.node >= 0)
        log_info(log, "preferring the memory of NUMA node %d", given.node);
}

/* Fills in `gpus`, finds the GPU `id` among them, and arranges for CUDA to see it. */
static const struct gpu_info *select_gpu(gpu_list *gpus, const char *id, struct error *err)
{
    if (!gpus_visible(gpus, err))
        return NULL;
    const struct gpu_info *gpu = gpu_list_find(gpus, id, err);
    if (!gpu || !gpus_expose(gpus, gpu, err))
        return NULL;
    return gpu;
}

/* CUDA starts last, because that fixes which GPUs it sees and where its threads run. */
static struct device *open_gpu(const struct settings *settings, const char *id,
                               const struct logger *log, struct error *err)
{
    gpu_list gpus;
    struct device *device = NULL;
    const struct gpu_info *gpu = select_gpu(&gpus, id, err);
    if (gpu) {
        if (settings->affinity)
            run_near_gpu(gpu, log);
        device = gpu_trial_open(gpu->id, err);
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

    /* A GPU that exists but does not work is an error. The CPU would only hide it, and be slow. */
    struct device *gpu = open_gpu(settings, "0", log, err);
    if (gpu || err->status != TREADLE_NOT_FOUND)
        return gpu;
    log_info(log, "using the cpu, since it %s", err->message);
    return device_open("cpu", err);
}

/* ---- Working ---- */

/*
 * A worker whose context is broken exits before it reports any failure that comes of that. So the
 * scheduler sees only a lost worker, for which no task is blamed. Nothing is cleaned up, because
 * UCX would wait for ever for its copies.
 */
static void exit_at_once(const struct device *device, const struct error *cause)
{
    log_error(device->owner, "exiting, since %s%s", cause->message,
              device->has_mps ? "; under MPS, any process's fault on the GPU can do that" : "");
    _exit(EXIT_FAILURE);
}

/*
 * Works until it is asked to stop, or fails. When the scheduler has forgotten the worker, nothing
 * that the worker holds is of use any more, so it starts afresh.
 */
static bool run_worker(const struct settings *settings, struct device *device,
                       const struct allocation_cores *cores, const struct logger *log,
                       struct error *err)
{
    struct worker_limits limits;
    if (!worker_limits_choose(&limits, settings, device, cores, log, err))
        return false;
    device->ops->bind(device);

    device->on_broken = exit_at_once;
    device->owner = log;

    for (;;) {
        struct spill_store store;
        if (!spill_store_open(&store, &limits, device, err)) {
            spill_store_close(&store);
            return false;
        }
        bool was_stopped = worker_driver_run(settings, device, &store, &limits, err);
        spill_store_close(&store);
        if (was_stopped)
            return true;
        if (err->status != TREADLE_LOST)
            return false;
        log_warning(log, "%s; starting afresh", err->message);
    }
}

int main(int argc, char **argv)
{
    if (gpu_trial_serve(argc, argv))
        return EXIT_SUCCESS;
    daemon_prepare();
    struct settings settings;
    int exit_code;
    if (!command_line_load(&settings, PROGRAM_WORKER, argc, argv, &exit_code))
        return exit_code;
    struct logger log = daemon_logger(*settings.name ? settings.name : "worker", &settings);

    struct error err;
    struct allocation_cores cores = allocation_cores(); /* opening a GPU narrows the affinity */
    struct device *device = open_device(&settings, &log, &err);
    bool was_stopped = device && run_worker(&settings, device, &cores, &log, &err);
    if (was_stopped)
        log_info(&log, "stopped");
    else
        log_error(&log, "%s", err.message);
    device_close(device);
    settings_free(&settings);
    return was_stopped ? EXIT_SUCCESS : EXIT_FAILURE;
}
