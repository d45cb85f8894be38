/* Turns a worker's settings and its share of the host into limits on memory and on the disk. */
#pragma once

#include "common/base/error.h"
#include "common/config/settings.h"

#include <limits.h>

/* The limits are in bytes, and any of them may be 0. */
struct host_limits {
    uint64_t cpu_pool_limit; /* the memory limit of a `cpu` worker; 0 for a GPU worker */
    uint64_t host_limit;
    uint64_t disk_limit;

    char spill_dir[PATH_MAX];
    bool is_spill_dir_in_memory; /* it is on tmpfs or ramfs */
};

/*
 * A limit that the user has set is kept as it is, and the others come from `share`, which
 * host_share.h describes. Fails if a setting asks for more memory than there is, or if the user has
 * set a folder or a disk limit and the folder cannot be written to.
 */
bool host_limits_choose(struct host_limits *limits, const struct settings *settings, bool is_gpu,
                        double share, struct error *err);

/* Returns the most host memory that the limits allow, with a spill folder that is in memory. */
uint64_t host_limits_memory(const struct host_limits *limits);

/* Return the cores, and the RAM, that the tasks of all the host's workers may hold together. */
uint64_t host_limits_task_cpus(const struct settings *settings);
uint64_t host_limits_task_memory(const struct settings *settings);
