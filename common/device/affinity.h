/* The CPUs and memory that are nearest to a GPU. */
#pragma once

#include "common/device/gpus.h"
#include "common/device/nvml.h"

#include <sched.h>

struct affinity {
    cpu_set_t cpus; /* empty if unknown */
    int node;       /* of NUMA; -1 unless exactly one is nearest */
};

struct affinity affinity_of(const struct nvml *nvml, const struct gpu_info *gpu);

/*
 * Moves this thread, and the threads and processes that it goes on to start, as near as it is
 * allowed to be. Returns what it was given of `wanted`, which may be nothing.
 */
struct affinity affinity_apply(struct affinity wanted);

struct cpus_text {
    char text[128];
};

/* "0-15,32-47", or "" for none. */
struct cpus_text format_cpus(const cpu_set_t *cpus);
