/* Finds how a machine's GPUs are connected to one another: by NVLink, or by which path of PCIe. */
#pragma once

#include "common/device/gpu_list.h"
#include "common/device/nvml.h"

/* How far apart two GPUs are. The values are sent in `join`. */
enum gpu_distance {
    GPU_NVLINK = 1,
    GPU_ONE_SWITCH,
    GPU_SEVERAL_SWITCHES,
    GPU_THROUGH_CPU,
    GPU_OTHER_NODE,
    GPU_DISTANCE_UNKNOWN,
};

struct gpu_path {
    bool is_nvlink;
    bool is_direct;   /* one GPU can read the other's memory without going through host memory */
    const char *name; /* a static string for users, such as "NVLink" or "PCIe, one switch" */
};

/* The path is named "MIG" if either end is a MIG instance, and "unknown" if NVML cannot tell. */
struct gpu_path topology_gpu_path(const struct nvml *nvml, const struct gpu_info *one,
                                  const struct gpu_info *other);

enum {
    NEIGHBOUR_LIMIT = 64
};

/* The other GPUs of a machine, as seen from one of them. */
struct gpu_neighbours {
    size_t count;
    char ids[NEIGHBOUR_LIMIT][GPU_ID_SIZE];
    uint64_t distances[NEIGHBOUR_LIMIT]; /* each an enum gpu_distance */
};

/*
 * Finds the neighbours of the GPU with that UUID, whether or not they are visible. There are none
 * for a MIG instance, or if `nvml` is NULL or cannot tell.
 */
void topology_find_neighbours(const struct nvml *nvml, const char *id,
                              struct gpu_neighbours *neighbours);

/* Whether any two of the visible GPUs are joined by NVLink. False if there is no driver. */
bool topology_has_nvlink(void);
