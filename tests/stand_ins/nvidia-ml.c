/* A stand-in for the NVML functions that Treadle calls, with the GPUs that machine.h describes. */
#include "common/device/nvml.h"
#include "tests/stand_ins/ledger.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#pragma GCC visibility push(default)
#define X(symbol, field, ...) enum nvml_result symbol(__VA_ARGS__);
NVML_FUNCTIONS(X)
#undef X
const char *nvmlErrorString(enum nvml_result result);
#pragma GCC visibility pop

/* A device's handle points to the element of this array that has the device's index. */
static struct nvml_device {
    char unused;
} handles[COUNT_OF(stand_in_machine().devices)];

static struct stand_in_device device_of(nvml_device handle)
{
    return stand_in_machine().devices[handle - handles];
}

static enum nvml_result return_text(char *out, unsigned size, const char *text)
{
    return snprintf(out, size, "%s", text) < (int)size ? NVML_SUCCESS : NVML_INSUFFICIENT_SIZE;
}

static enum nvml_result return_mask(unsigned long *out, unsigned words, unsigned long mask)
{
    memset(out, 0, words * sizeof *out);
    *out = mask;
    return mask ? NVML_SUCCESS : NVML_NOT_SUPPORTED;
}

const char *nvmlErrorString(enum nvml_result result)
{
    return result == NVML_DRIVER_NOT_LOADED ? "Driver Not Loaded" : "Refused";
}

/*
 * NVIDIA's libraries leave a thread behind, which takes any signal that its starter had not
 * blocked. This one runs no code of the stand-in, which may be unloaded.
 */
static void leave_thread_behind(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, (void *(*)(void *))(void (*)(void))pause, NULL) == 0)
        pthread_detach(thread);
}

enum nvml_result nvmlInit_v2(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, leave_thread_behind);
    struct stand_in_machine machine = stand_in_machine();
    return machine.count && !machine.devices[0].lacks_nvml ? NVML_SUCCESS : NVML_DRIVER_NOT_LOADED;
}

enum nvml_result nvmlShutdown(void)
{
    return NVML_SUCCESS;
}

enum nvml_result nvmlSystemGetDriverVersion(char *version, unsigned size)
{
    return return_text(version, size, "999.0");
}

enum nvml_result nvmlDeviceGetCount_v2(unsigned *count)
{
    struct stand_in_machine machine = stand_in_machine();
    *count = 0;
    for (size_t i = 0; i < machine.count; i++)
        if (!stand_in_is_instance(&machine.devices[i]))
            *count += 1;
    return NVML_SUCCESS;
}

enum nvml_result nvmlDeviceGetHandleByIndex_v2(unsigned index, nvml_device *handle)
{
    struct stand_in_machine machine = stand_in_machine();
    for (size_t i = 0; i < machine.count; i++) {
        *handle = &handles[i];
        if (stand_in_is_instance(&machine.devices[i]))
            continue;
        if (index == 0)
            return machine.devices[i].is_hidden ? NVML_NO_PERMISSION : NVML_SUCCESS;
        index--;
    }
    return NVML_INVALID_ARGUMENT;
}

enum nvml_result nvmlDeviceGetHandleByUUID(const char *id, nvml_device *handle)
{
    struct stand_in_machine machine = stand_in_machine();
    for (size_t i = 0; i < machine.count; i++) {
        *handle = &handles[i];
        if (strcmp(machine.devices[i].id, id) == 0)
            return NVML_SUCCESS;
    }
    return NVML_NOT_FOUND;
}

enum nvml_result nvmlDeviceGetUUID(nvml_device handle, char *id, unsigned size)
{
    return return_text(id, size, device_of(handle).id);
}

enum nvml_result nvmlDeviceGetName(nvml_device handle, char *name, unsigned size)
{
    return return_text(name, size, device_of(handle).model);
}

enum nvml_result nvmlDeviceGetPciInfo_v3(nvml_device handle, struct nvml_pci *pci)
{
    *pci = (struct nvml_pci){.bus = 0xa0 + device_of(handle).gpu_index};
    return NVML_SUCCESS;
}

enum nvml_result nvmlDeviceGetMemoryInfo_v2(nvml_device handle, struct nvml_memory *memory)
{
    struct stand_in_device device = device_of(handle);
    memory->total = device.total_bytes;
    memory->reserved = 0;
    memory->used = ledger_read(&device);
    memory->free = memory->total - memory->used;
    return memory->version == NVML_MEMORY_VERSION ? NVML_SUCCESS : NVML_INVALID_ARGUMENT;
}

enum nvml_result nvmlDeviceGetComputeRunningProcesses_v3(nvml_device handle, unsigned *count,
                                                         struct nvml_process *processes)
{
    struct stand_in_device device = device_of(handle);
    if (!device.is_in_namespace)
        ledger_read(&device);
    if (*count <= device.process_count)
        return NVML_INSUFFICIENT_SIZE;
    bool lacks_caller = !device.is_in_namespace;
    unsigned listed = 0;
    for (; listed < device.process_count; listed++) {
        processes[listed] =
            (struct nvml_process){device.processes[listed].pid, device.processes[listed].bytes};
        if (processes[listed].pid == (unsigned)getpid())
            lacks_caller = false;
    }
    if (lacks_caller)
        processes[listed++] = (struct nvml_process){.pid = getpid()};
    *count = listed;
    return NVML_SUCCESS;
}

enum nvml_result nvmlDeviceGetUtilizationRates(nvml_device handle, struct nvml_utilization *rates)
{
    struct stand_in_device device = device_of(handle);
    *rates = (struct nvml_utilization){.gpu = device.load};
    return stand_in_is_instance(&device) ? NVML_NOT_SUPPORTED : NVML_SUCCESS;
}

enum nvml_result nvmlDeviceGetMigMode(nvml_device handle, unsigned *current, unsigned *pending)
{
    *current = *pending = device_of(handle).instance_count > 0;
    return *current ? NVML_SUCCESS : NVML_NOT_SUPPORTED;
}

enum nvml_result nvmlDeviceGetMaxMigDeviceCount(nvml_device handle, unsigned *count)
{
    (void)handle;
    *count = 7; /* as on an A100 or an H100 */
    return NVML_SUCCESS;
}

enum nvml_result nvmlDeviceGetMigDeviceHandleByIndex(nvml_device handle, unsigned index,
                                                     nvml_device *instance)
{
    if (index >= device_of(handle).instance_count)
        return NVML_NOT_FOUND;
    *instance = handle + 1 + index;
    return NVML_SUCCESS;
}

enum nvml_result nvmlDeviceGetCpuAffinity(nvml_device handle, unsigned words, unsigned long *mask)
{
    return return_mask(mask, words, device_of(handle).cpus);
}

enum nvml_result nvmlDeviceGetMemoryAffinity(nvml_device handle, unsigned words,
                                             unsigned long *mask, unsigned scope)
{
    (void)scope;
    return return_mask(mask, words, device_of(handle).nodes);
}

enum nvml_result nvmlDeviceGetP2PStatus(nvml_device one, nvml_device other, unsigned ability,
                                        unsigned *status)
{
    bool is_linked = device_of(one).has_nvlink && device_of(other).has_nvlink;
    bool is_near = device_of(one).nodes == device_of(other).nodes;
    bool is_able = is_linked || (is_near && ability == NVML_P2P_READ);
    *status = is_able ? NVML_P2P_OK : NVML_P2P_OK + 1; /* any other status means no */
    return NVML_SUCCESS;
}

enum nvml_result nvmlDeviceGetTopologyCommonAncestor(nvml_device one, nvml_device other,
                                                     enum nvml_ancestor *ancestor)
{
    *ancestor = device_of(one).nodes == device_of(other).nodes ? NVML_ONE_SWITCH : NVML_OTHER_NODE;
    return NVML_SUCCESS;
}
