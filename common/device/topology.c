/* NVML knows both what two GPUs can do with each other, and what lies between them on PCIe. */
#include "common/device/topology.h"

#include "common/device/gpus.h"

static bool has_p2p_capability(const struct nvml *nvml, nvml_device one, nvml_device other,
                               unsigned capability)
{
    unsigned status;
    return nvml->p2p(one, other, capability, &status) == NVML_SUCCESS && status == NVML_P2P_OK;
}

static const char *pcie_path_name(const struct nvml *nvml, nvml_device one, nvml_device other)
{
    enum nvml_ancestor ancestor;
    if (nvml->ancestor(one, other, &ancestor) != NVML_SUCCESS)
        return "PCIe";
    if (ancestor <= NVML_ONE_SWITCH)
        return "PCIe, one switch";
    if (ancestor <= NVML_SWITCHES)
        return "PCIe, several switches";
    if (ancestor <= NVML_SAME_NODE)
        return "PCIe, through a CPU";
    return "PCIe, between NUMA nodes";
}

struct gpu_path topology_gpu_path(const struct nvml *nvml, const struct gpu_info *one,
                                  const struct gpu_info *other)
{
    nvml_device first, second;
    if (gpu_is_mig(one) || gpu_is_mig(other))
        return (struct gpu_path){.name = "MIG"};
    if (nvml->by_uuid(one->id, &first) != NVML_SUCCESS ||
        nvml->by_uuid(other->id, &second) != NVML_SUCCESS)
        return (struct gpu_path){.name = "unknown"};
    if (has_p2p_capability(nvml, first, second, NVML_P2P_NVLINK))
        return (struct gpu_path){.is_nvlink = true, .is_direct = true, .name = "NVLink"};
    return (struct gpu_path){.is_direct = has_p2p_capability(nvml, first, second, NVML_P2P_READ),
                             .name = pcie_path_name(nvml, first, second)};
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
