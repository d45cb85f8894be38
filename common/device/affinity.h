/* Finds the CPUs and the NUMA node that are nearest to a GPU, and moves a process onto them. */
#pragma once

#include "common/device/gpu_list.h"
#include "common/device/nvml.h"

#include <sched.h>

struct affinity {
    cpu_set_t cpus; /* empty if unknown */
    int node;       /* the NUMA node, or -1 unless exactly one node is nearest */
};

/* Asks NVML what is nearest to `gpu`. Whatever NVML cannot tell is left unknown. */
struct affinity affinity_of(const struct nvml *nvml, const struct gpu_info *gpu);

/*
 * Restricts this thread to those of the wanted CPUs that it is allowed to use, and makes it prefer
 * the wanted node's memory. Threads and processes that it starts later inherit both. Returns the
 * part of `wanted` that was applied, which may be nothing.
 */
struct affinity affinity_apply(struct affinity wanted);

struct cpus_text {
    char text[128];
};

/* Returns a list of ranges such as "0-15,32-47", or "" for an empty set. */
struct cpus_text affinity_format_cpus(const cpu_set_t *cpus);
