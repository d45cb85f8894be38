/* How busy and how full a GPU is, and of whose memory. */
#pragma once

#include "common/device/nvml.h"

struct gpu_usage {
    uint64_t total_bytes, used_bytes;
    /*
     * Held by processes other than this user's Treadle workers and their descendants. In a PID
     * namespace NVML cannot say whose memory is whose. Then `is_attributed` is false, and this is
     * all that is used but `own_bytes`: too much while commands run or workers share the GPU.
     */
    uint64_t foreign_bytes;
    bool is_attributed;
    bool has_load; /* a MIG instance has none */
    unsigned load; /* the percentage of the last moments in which some kernel ran */
};

/*
 * For a process that has a context on the GPU or MIG instance `id`, and believes that it and its
 * children hold `own_bytes` there. It takes some milliseconds; any thread may call it.
 */
bool gpu_usage_read(const struct nvml *nvml, const char *id, uint64_t own_bytes,
                    struct gpu_usage *usage, struct error *err);
