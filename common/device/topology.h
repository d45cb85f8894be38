/* How a machine's GPUs and network cards are joined to one another. */
#pragma once

#include "common/device/gpus.h"
#include "common/device/nvml.h"

struct gpu_path {
    bool is_nvlink;
    bool is_direct;   /* one can read the other's memory, without the host's in between */
    const char *name; /* "NVLink", "PCIe, one switch"... */
};

struct gpu_path gpu_path_between(const struct nvml *nvml, const struct gpu_info *one,
                                 const struct gpu_info *other);

/* Whether any two of the visible GPUs are joined by NVLink. */
bool gpus_have_nvlink(void);

/* A network interface, or a port of an RDMA card. */
struct nic {
    char name[80]; /* as UCX has it: "eth0", "mlx5_0:1" */
    char kind[16]; /* "Ethernet", "IPoIB", "InfiniBand" or "RoCE" */
    bool is_rdma, is_up;
    double gigabits; /* a second; 0 if unknown */
    char place[256]; /* its folder in sysfs, whose path spells out the PCIe tree */
};

/* The caller frees it with vec_free(). */
typedef VEC(struct nic) nic_list;

/* Those that are hardware, RDMA ports first. `sysfs` is "/sys". False if memory runs out. */
bool nics_list(const char *sysfs, nic_list *nics);

/* The nearest that is up, of the RDMA ports if one is. NULL if there is none. */
const struct nic *nic_nearest(const char *sysfs, const nic_list *nics, const struct nvml *nvml,
                              const struct gpu_info *gpu);
