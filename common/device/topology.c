/* NVML knows both what two GPUs can do with each other, and what lies between them on PCIe. */
#include "common/device/topology.h"

#include "common/device/gpus.h"

static bool has_p2p_capability(const struct nvml *nvml, nvml_device one, nvml_device other,
                               unsigned capability)
{
    unsigned status;
    return nvml->p2p(one, other, capability, &status) == NVML_SUCCESS && status == NVML_P2P_OK;
}

static enum gpu_distance distance_between(const struct nvml *nvml, nvml_device one,
                                          nvml_device other)
{
    if (has_p2p_capability(nvml, one, other, NVML_P2P_NVLINK))
        return GPU_NVLINK;
    enum nvml_ancestor ancestor;
    if (nvml->ancestor(one, other, &ancestor) != NVML_SUCCESS)
        return GPU_DISTANCE_UNKNOWN;
    if (ancestor <= NVML_ONE_SWITCH)
        return GPU_ONE_SWITCH;
    if (ancestor <= NVML_SWITCHES)
        return GPU_SEVERAL_SWITCHES;
    return ancestor <= NVML_SAME_NODE ? GPU_THROUGH_CPU : GPU_OTHER_NODE;
}

struct gpu_path topology_gpu_path(const struct nvml *nvml, const struct gpu_info *one,
                                  const struct gpu_info *other)
{
    static const char *const names[] = {
        [GPU_NVLINK] = "NVLink",
        [GPU_ONE_SWITCH] = "PCIe, one switch",
        [GPU_SEVERAL_SWITCHES] = "PCIe, several switches",
        [GPU_THROUGH_CPU] = "PCIe, through a CPU",
        [GPU_OTHER_NODE] = "PCIe, between NUMA nodes",
        [GPU_DISTANCE_UNKNOWN] = "PCIe",
    };
    nvml_device first, second;
    if (gpu_is_mig(one) || gpu_is_mig(other))
        return (struct gpu_path){.name = "MIG"};
    if (nvml->by_uuid(one->id, &first) != NVML_SUCCESS ||
        nvml->by_uuid(other->id, &second) != NVML_SUCCESS)
        return (struct gpu_path){.name = "unknown"};
    enum gpu_distance distance = distance_between(nvml, first, second);
    bool is_nvlink = distance == GPU_NVLINK;
    return (struct gpu_path){
        .is_nvlink = is_nvlink,
        .is_direct = is_nvlink || has_p2p_capability(nvml, first, second, NVML_P2P_READ),
        .name = names[distance],
    };
}

void topology_find_neighbours(const struct nvml *nvml, const char *id,
                              struct gpu_neighbours *neighbours)
{
    neighbours->count = 0;
    nvml_device own, other;
    unsigned count;
    bool is_whole_gpu = strncmp(id, "GPU-", strlen("GPU-")) == 0;
    if (!nvml || !is_whole_gpu)
        return;
    if (nvml->by_uuid(id, &own) != NVML_SUCCESS || nvml->count(&count) != NVML_SUCCESS)
        return;
    for (unsigned i = 0; i < count && neighbours->count < NEIGHBOUR_LIMIT; i++) {
        char *other_id = neighbours->ids[neighbours->count];
        bool is_known = nvml->by_index(i, &other) == NVML_SUCCESS &&
                        nvml->uuid(other, other_id, GPU_ID_SIZE) == NVML_SUCCESS;
        if (is_known && strcmp(other_id, id) != 0)
            neighbours->distances[neighbours->count++] = distance_between(nvml, own, other);
    }
}

static bool has_nvlink_pair(const struct nvml *nvml, const gpu_list *gpus)
{
    vec_each(one, gpus)
        for (const struct gpu_info *other = gpus->items; other < one; other++)
            if (topology_gpu_path(nvml, one, other).is_nvlink)
                return true;
    return false;
}

bool topology_has_nvlink(void)
{
    struct error ignored;
    struct nvml *nvml = nvml_open(&ignored);
    if (!nvml)
        return false;
    gpu_list gpus = {0};
    bool has_nvlink = gpus_visible(&gpus, &ignored) && has_nvlink_pair(nvml, &gpus);
    vec_free(&gpus);
    nvml_close(nvml);
    return has_nvlink;
}
