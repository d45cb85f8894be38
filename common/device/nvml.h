/*
 * NVML, NVIDIA's management library, which describes GPUs without starting CUDA. It comes with the
 * driver, and is loaded at run time.
 *
 * Many CUDA toolkits lack its header, so the small part of its stable ABI that Treadle uses is
 * declared here. The names are ours, but the values and the layouts must match NVIDIA's nvml.h.
 */
#pragma once

#include "common/base/error.h"

typedef struct nvml_device *nvml_device;

enum nvml_result {
    NVML_SUCCESS = 0,
    NVML_INVALID_ARGUMENT = 2,
    NVML_NOT_SUPPORTED = 3,
    NVML_NO_PERMISSION = 4,
    NVML_NOT_FOUND = 6,
    NVML_INSUFFICIENT_SIZE = 7,
    NVML_DRIVER_NOT_LOADED = 9,
};

struct nvml_memory {
    unsigned version; /* the caller sets this to NVML_MEMORY_VERSION */
    unsigned long long total, reserved, free, used;
};
#define NVML_MEMORY_VERSION ((unsigned)sizeof(struct nvml_memory) | 2U << 24)

struct nvml_utilization {
    unsigned gpu, memory; /* in percent */
};

struct nvml_process {
    unsigned pid;
    unsigned long long used; /* bytes of GPU memory, or NVML_UNKNOWN */
    unsigned gpu_instance, compute_instance;
};
#define NVML_UNKNOWN (~0ULL)

struct nvml_pci {
    char short_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char id[32];
};

enum {
    NVML_TEXT_SIZE = 96, /* holds any name, UUID or version */
    NVML_SCOPE_NODE = 0, /* makes `nodes` look at NUMA nodes, and not at sockets */
    NVML_P2P_READ = 0,   /* a capability for `p2p`: one GPU can read the other's memory */
    NVML_P2P_NVLINK = 2, /* a capability for `p2p`: the GPUs are joined by NVLink */
    NVML_P2P_OK = 0,     /* the status from `p2p` if the GPUs have the capability */
};

/* What lies between two GPUs on the PCIe tree. */
enum nvml_ancestor {
    NVML_SAME_BOARD = 0,
    NVML_ONE_SWITCH = 10,
    NVML_SWITCHES = 20,
    NVML_HOST_BRIDGE = 30,
    NVML_SAME_NODE = 40,
    NVML_OTHER_NODE = 50,
};

/* For each function: its symbol, its field in struct nvml, and the types of its parameters. */
#define NVML_FUNCTIONS(X)                                                                      \
    X(nvmlInit_v2, init, void)                                                                 \
    X(nvmlShutdown, shutdown, void)                                                            \
    X(nvmlSystemGetDriverVersion, driver_version, char *, unsigned)                            \
    X(nvmlDeviceGetCount_v2, count, unsigned *)                                                \
    X(nvmlDeviceGetHandleByIndex_v2, by_index, unsigned, nvml_device *)                        \
    X(nvmlDeviceGetHandleByUUID, by_uuid, const char *, nvml_device *)                         \
    X(nvmlDeviceGetUUID, uuid, nvml_device, char *, unsigned)                                  \
    X(nvmlDeviceGetName, name, nvml_device, char *, unsigned)                                  \
    X(nvmlDeviceGetPciInfo_v3, pci, nvml_device, struct nvml_pci *)                            \
    X(nvmlDeviceGetMemoryInfo_v2, memory, nvml_device, struct nvml_memory *)                   \
    X(nvmlDeviceGetComputeRunningProcesses_v3, processes, nvml_device, unsigned *,             \
      struct nvml_process *)                                                                   \
    X(nvmlDeviceGetUtilizationRates, utilization, nvml_device, struct nvml_utilization *)      \
    X(nvmlDeviceGetMigMode, mig_mode, nvml_device, unsigned *, unsigned *)                     \
    X(nvmlDeviceGetMaxMigDeviceCount, mig_capacity, nvml_device, unsigned *)                   \
    X(nvmlDeviceGetMigDeviceHandleByIndex, mig_by_index, nvml_device, unsigned, nvml_device *) \
    X(nvmlDeviceGetCpuAffinity, cpus, nvml_device, unsigned, unsigned long *)                  \
    X(nvmlDeviceGetMemoryAffinity, nodes, nvml_device, unsigned, unsigned long *, unsigned)    \
    X(nvmlDeviceGetP2PStatus, p2p, nvml_device, nvml_device, unsigned, unsigned *)             \
    X(nvmlDeviceGetTopologyCommonAncestor, ancestor, nvml_device, nvml_device, enum nvml_ancestor *)

struct nvml {
#define X(symbol, field, ...) enum nvml_result (*field)(__VA_ARGS__);
    NVML_FUNCTIONS(X)
#undef X
    const char *(*error_string)(enum nvml_result);
};

/*
 * Loads and initialises NVML. Fails with TREADLE_NOT_FOUND on a machine without the driver. The
 * caller must call nvml_close(), although the library itself stays loaded.
 */
struct nvml *nvml_open(struct error *err);

/* Accepts NULL. */
void nvml_close(struct nvml *nvml);

/* Returns true for NVML_SUCCESS, and otherwise fails with "<action>: <NVML's explanation>". */
bool nvml_check(const struct nvml *nvml, enum nvml_result result, const char *action,
                struct error *err);
