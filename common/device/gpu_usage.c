#include "common/device/gpu_usage.h"

#include "common/os/file.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PROCESS_LIMIT = 512, /* on one GPU; with more, memory is not attributed */
    ANCESTOR_LIMIT = 64,
};

/* Its parent, or 0 if it has gone. */
static pid_t look_at(pid_t pid, bool *is_our_worker)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    struct stat file;
    struct bytes status = {0};
    struct error ignored;
    if (stat(path, &file) != 0 || !file_read(path, MIB, &status, &ignored))
        return 0;

    const char name[] = "Name:\ttreadle-worker\n";
    const char *parent = bytes_append(&status, "", 1) ? strstr(status.data, "\nPPid:") : NULL;
    pid_t result = parent ? (pid_t)strtol(parent + strlen("\nPPid:"), NULL, 10) : 0;
    *is_our_worker = parent && file.st_uid == geteuid() && starts_with(status.data, name);
    bytes_free(&status);
    return result;
}

static bool is_ours(pid_t pid)
{
    bool is_our_worker = false;
    for (int i = 0; i < ANCESTOR_LIMIT && pid > 0 && !is_our_worker; i++) {
        if (pid == getpid())
            return true;
        pid = look_at(pid, &is_our_worker);
    }
    return is_our_worker;
}

/* The caller has a context, so if its own pid is not listed, the pids are another namespace's. */
static bool measure_ours(const struct nvml *nvml, nvml_device device, uint64_t *bytes)
{
    struct nvml_process processes[PROCESS_LIMIT];
    unsigned count = PROCESS_LIMIT;
    if (nvml->processes(device, &count, processes) != NVML_SUCCESS)
        return false;

    bool is_listed = false;
    *bytes = 0;
    for (unsigned i = 0; i < count; i++) {
        if (processes[i].used == NVML_UNKNOWN)
            return false;
        is_listed |= (pid_t)processes[i].pid == getpid();
        if (is_ours((pid_t)processes[i].pid))
            *bytes += processes[i].used;
    }
    return is_listed;
}

bool gpu_usage_read(const struct nvml *nvml, const char *id, uint64_t own_bytes,
                    struct gpu_usage *usage, struct error *err)
{
    const char *action = "cannot see how full the GPU is";
    nvml_device device;
    struct nvml_memory before = {.version = NVML_MEMORY_VERSION}, after = before;
    if (!nvml_check(nvml, nvml->by_uuid(id, &device), action, err) ||
        !nvml_check(nvml, nvml->memory(device, &before), action, err))
        return false;
    uint64_t measured;
    bool is_attributed = measure_ours(nvml, device, &measured);
    if (!nvml_check(nvml, nvml->memory(device, &after), action, err))
        return false;

    /*
     * What is not ours is foreign, since other containers' processes may not be listed. The lesser
     * of two readings leaves out what one of ours has freed or taken in between.
     */
    uint64_t used = min_u64(before.used, after.used);
    struct nvml_utilization utilization = {0};
    bool has_load = nvml->utilization(device, &utilization) == NVML_SUCCESS;
    *usage = (struct gpu_usage){
        .total_bytes = after.total,
        .used_bytes = after.used,
        .foreign_bytes = used - min_u64(used, is_attributed ? measured : own_bytes),
        .is_attributed = is_attributed,
        .has_load = has_load,
        .load = utilization.gpu,
    };
    return true;
}
