#include "worker/driver/limits.h"

#include "common/daemon/host_limits.h"
#include "common/daemon/host_share.h"
#include "common/os/allocation.h"
#include "common/text/text.h"
#include "common/text/units.h"

#include <stdio.h>

/* Starts another sentence of the warning. A format and its arguments follow `limits`. */
#define ADD_WARNING(limits, format, ...)                                 \
    text_append((limits)->warning, sizeof(limits)->warning, "%s" format, \
                *(limits)->warning ? "; " : "", __VA_ARGS__)

/* ---- A GPU ---- */

/* The most that a CUDA context is expected to take. Those of small GPUs are smaller. */
static uint64_t context_size(const struct device *gpu)
{
    return min_u64(768 * MIB, gpu->total_bytes / 32);
}

/* The default leaves headroom: executors' contexts and UCX's staging lie outside the pool. */
static uint64_t default_memory_limit(const struct device *gpu)
{
    return gpu->free_bytes / 5 * 4;
}

static bool choose_gpu_limits(struct worker_limits *limits, struct amount setting,
                              const struct device *device, struct error *err)
{
    uint64_t requested = amount_of(setting, device->total_bytes);
    if (requested > device->total_bytes)
        return fail(err, TREADLE_INVALID, "the memory limit, %s, is more than the %s that %s has",
                    format_size(requested).text, format_size(device->total_bytes).text,
                    device->model);
    if (requested > device->free_bytes)
        ADD_WARNING(limits, "its memory limit, %s, is more than the %s that is free on its GPU",
                    format_size(requested).text, format_size(device->free_bytes).text);
    limits->memory_limit = requested > 0 ? requested : default_memory_limit(device);
    limits->task_limit = limits->memory_limit;
    if (requested > 0)
        return true;

    /* One task may have all of the GPU but for the contexts of the worker and of its executor. */
    uint64_t usable = device->total_bytes - 2 * context_size(device);
    limits->task_limit = max_u64(limits->memory_limit, usable);
    return true;
}

/* ---- The host ---- */

static void warn_about_host(struct worker_limits *limits, const struct host_limits *host,
                            const struct settings *settings)
{
    if (settings->disk_limit.bytes == LIMIT_AUTO && host->disk_limit == 0)
        ADD_WARNING(limits, "nothing will be spilled to %s, which %s; set spill-dir to use a disk",
                    host->spill_dir,
                    host->is_spill_dir_in_memory ? "is in memory" : "cannot be written to");

    uint64_t memory = allocation_memory().value;
    if (host_limits_memory(host) > memory)
        ADD_WARNING(limits,
                    "the limits let this worker fill %s of host memory, but there is only %s",
                    format_size(host_limits_memory(host)).text, format_size(memory).text);
}

static void choose_cpus(struct worker_limits *limits, const struct settings *settings,
                        const struct allocation_cores *cores)
{
    limits->cpus = settings->host_cpus > 0 ? settings->host_cpus : cores->count;
    limits->allowed_cpus = cores->allowed;
    limits->has_named_cpus = settings->host_cpus == 0 && cores->is_mask_only;

    cpu_set_t near = allocation_cores().allowed;
    bool has_moved = !CPU_EQUAL(&near, &cores->allowed);
    limits->near_cpus = has_moved ? min_u64(CPU_COUNT(&near), limits->cpus) : limits->cpus;
}

bool worker_limits_choose(struct worker_limits *limits, const struct settings *settings,
                          const struct device *device, const struct allocation_cores *cores,
                          const struct logger *log, struct error *err)
{
    double share = host_share_reserve(settings, device->is_gpu, log);
    struct host_limits host;
    if (!host_limits_choose(&host, settings, device->is_gpu, share, err))
        return false;

    *limits = (struct worker_limits){
        .memory_limit = host.cpu_pool_limit,
        .task_limit = host.cpu_pool_limit,
        .host_limit = host.host_limit,
        .disk_limit = host.disk_limit,
        .has_gpu = device->is_gpu,
        .allocation = allocation_name(),
        .host_memory = host_limits_task_memory(settings),
    };
    choose_cpus(limits, settings, cores);
    uint64_t worker_count = host_share_count_workers(settings, device->is_gpu);
    limits->own_cpus = max_u64(limits->cpus / worker_count, 1);
    snprintf(limits->spill_dir, sizeof limits->spill_dir, "%s", host.spill_dir);
    warn_about_host(limits, &host, settings);
    if (device->is_gpu && !choose_gpu_limits(limits, settings->memory_limit, device, err))
        return false;
    if (*limits->warning)
        log_warning(log, "%s", limits->warning);
    return true;
}
