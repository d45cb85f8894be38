/* Finds how a machine's GPUs are connected to one another: by NVLink, or by which path of PCIe. */
#pragma once

#include "common/device/gpu_list.h"
#include "common/device/nvml.h"

struct gpu_path {
    bool is_nvlink;
    bool is_direct;   /* one GPU can read the other's memory without going through host memory */
    const char *name; /* a static string for users, such as "NVLink" or "PCIe, one switch" */
};

/* The path is named "MIG" if either end is a MIG instance, and "unknown" if NVML cannot tell. */
struct gpu_path topology_gpu_path(const struct nvml *nvml, const struct gpu_info *one,
                                  const struct gpu_info *other);

/* Whether any two of the visible GPUs are joined by NVLink. False if there is no driver. */
bool topology_has_nvlink(void);
