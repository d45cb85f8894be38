/* Chooses how much of its device, of its host's cores and memory, and of the disk a worker uses. */
#pragma once

#include "common/base/log.h"
#include "common/config/settings.h"
#include "common/device/device.h"
#include "common/os/allocation.h"

#include <limits.h>

/* Sizes are in bytes. The limits stay the same for as long as the worker's process runs. */
struct worker_limits {
    bool has_gpu;
    uint64_t memory_limit; /* the size of pool beyond which the worker spills */
    uint64_t task_limit;   /* what the pool may grow to for one task; at least `memory_limit` */
    uint64_t host_limit;   /* may be 0 */
    uint64_t disk_limit;   /* 0 if the worker does not spill to disk */
    char spill_dir[PATH_MAX];
    char warning[512]; /* what the user should know about them, or "" */

    /* What tasks may ask for. The worker shares it with those that name the same allocation. */
    struct allocation_name allocation;
    uint64_t cpus, host_memory;
    uint64_t near_cpus;     /* how many of `cpus` are near its GPU; all of them if not known */
    uint64_t own_cpus;      /* `cpus` divided among the host's workers; at least 1 */
    cpu_set_t allowed_cpus; /* its affinity from before it moved near its GPU; empty if not known */
    bool has_named_cpus;    /* `cpus` stands for exactly the cores in `allowed_cpus` */
};

/*
 * Reserves the worker's share of its host, and works out the limits from that and the settings. A
 * process may call this only once. Fails if a setting asks for more than there is. A folder that
 * cannot be spilled to is an error only if the user has set a folder or a disk limit; otherwise it
 * is a warning. Warnings also go to `log`. `cores` must be from before the worker moved near its
 * GPU.
 */
bool worker_limits_choose(struct worker_limits *limits, const struct settings *settings,
                          const struct device *device, const struct allocation_cores *cores,
                          const struct logger *log, struct error *err);
