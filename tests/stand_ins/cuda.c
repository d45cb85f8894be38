/*
 * A stand-in for the CUDA driver, with the GPUs that machine.h describes. It has enough for a
 * worker to start on a GPU, run commands and move buffers. Its GPU memory is shared host memory,
 * and it runs no kernels.
 *
 * Like the real driver, it reads CUDA_VISIBLE_DEVICES only once, numbers the largest GPUs first,
 * and shows a process at most one MIG instance.
 */
#include "tests/stand_ins/machine.h"

#ifdef HAVE_CUDA
#include <cuda.h>
#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static struct stand_in_machine visible;
static bool has_started;
static CUdevice current;

/* An allocation is a memfd, so that another process can map it. A free entry has no base. */
static struct mapping {
    void *base;
    size_t size;
    int fd;
} mappings[256];

/* ---- Devices ---- */

/* The first MIG instance to be added hides all other devices. A GPU in MIG mode means its first. */
static void add_visible(const struct stand_in_device *device)
{
    if (device->instance_count > 0)
        device++;
    if (stand_in_is_instance(&visible.devices[0]))
        return;
    if (stand_in_is_instance(device))
        visible.count = 0;
    visible.devices[visible.count++] = *device;
}

/* Stores the whole GPUs that are not hidden, largest first, and returns their number. */
static size_t sort_gpus(const struct stand_in_machine *machine, const struct stand_in_device **gpus)
{
    size_t count = 0;
    for (size_t i = 0; i < machine->count; i++) {
        const struct stand_in_device *device = &machine->devices[i];
        if (stand_in_is_instance(device) || device->is_hidden)
            continue;
        size_t place = count++;
        for (; place > 0 && gpus[place - 1]->total_bytes < device->total_bytes; place--)
            gpus[place] = gpus[place - 1];
        gpus[place] = device;
    }
    return count;
}

/* An entry of CUDA_VISIBLE_DEVICES is a GPU's index, of one digit, or the start of a UUID. */
static void find_visible(void)
{
    struct stand_in_machine machine = stand_in_machine();
    const struct stand_in_device *gpus[COUNT_OF(machine.devices)];
    size_t count = sort_gpus(&machine, gpus);

    const char *entry = getenv("CUDA_VISIBLE_DEVICES");
    if (!entry) {
        for (size_t i = 0; i < count; i++)
            add_visible(gpus[i]);
        return;
    }
    while (*entry) {
        size_t length = strcspn(entry, ",");
        size_t index = (size_t)(*entry - '0');
        if (length == 1 && index < count)
            add_visible(gpus[index]);
        for (size_t i = 0; i < machine.count; i++)
            if (length > strlen("GPU-") && strncmp(machine.devices[i].id, entry, length) == 0)
                add_visible(&machine.devices[i]);
        entry += length;
        if (*entry == ',')
            entry++;
    }
}

static CUresult init(void)
{
    if (!has_started)
        find_visible();
    has_started = true;
    return visible.count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

static CUresult device_count(int *count)
{
    *count = (int)visible.count;
    return CUDA_SUCCESS;
}

static CUresult device_get(CUdevice *device, int index)
{
    *device = index;
    return CUDA_SUCCESS;
}

static CUresult device_name(char *name, int size, CUdevice device)
{
    snprintf(name, size, "%s", visible.devices[device].model);
    return CUDA_SUCCESS;
}

static CUresult device_uuid(CUuuid *uuid, CUdevice device)
{
    const char *id = visible.devices[device].id;
    const uint32_t words[] = {
        [0] = htobe32((uint32_t)strtoul(id + strlen("GPU-"), NULL, 16)),
        [3] = htobe32((uint32_t)strtoul(id + STAND_IN_SERIAL_OFFSET, NULL, 16)),
    };
    memcpy(uuid->bytes, words, sizeof uuid->bytes);
    return CUDA_SUCCESS;
}

static CUresult device_memory(size_t *total, CUdevice device)
{
    *total = visible.devices[device].total_bytes;
    return CUDA_SUCCESS;
}

/* Makes the handle of a context, a stream or an event. It only has to differ from NULL. */
static CUresult create_handle(void **handle)
{
    *handle = &visible;
    return CUDA_SUCCESS;
}

static CUresult context_retain(void **context, CUdevice device)
{
    current = device;
    return create_handle(context);
}

/* ---- Memory ---- */

static CUresult memory_info(size_t *free_bytes, size_t *total)
{
    *free_bytes = *total = visible.devices[current].total_bytes;
    return CUDA_SUCCESS;
}

static struct mapping *mapping_at(const void *base)
{
    for (size_t i = 0; i < COUNT_OF(mappings); i++)
        if (mappings[i].base == base)
            return &mappings[i];
    abort();
}

static CUresult map(void **base, int fd)
{
    size_t size = lseek(fd, 0, SEEK_END);
    *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (*base == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *mapping_at(NULL) = (struct mapping){*base, size, fd};
    return CUDA_SUCCESS;
}

static CUresult unmap(void *base)
{
    struct mapping *mapping = mapping_at(base);
    munmap(base, mapping->size);
    close(mapping->fd);
    mapping->base = NULL;
    return CUDA_SUCCESS;
}

static CUresult allocate(void **base, size_t size)
{
    int fd = memfd_create("stand-in GPU", MFD_CLOEXEC);
    return ftruncate(fd, (off_t)size) == 0 ? map(base, fd) : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult ipc_export(CUipcMemHandle *handle, void *base)
{
    snprintf(handle->reserved, sizeof *handle, "/proc/%d/fd/%d", getpid(), mapping_at(base)->fd);
    return CUDA_SUCCESS;
}

static CUresult ipc_open(void **base, CUipcMemHandle handle)
{
    return map(base, open(handle.reserved, O_RDWR | O_CLOEXEC));
}

static CUresult copy(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
    return CUDA_SUCCESS;
}

/* ---- Looking functions up ---- */

static CUresult describe_error(CUresult result, const char **text)
{
    *text = result == CUDA_ERROR_NO_DEVICE ? "no device" : "not in the stand-in";
    return CUDA_SUCCESS;
}

static CUresult succeed(void)
{
    return CUDA_SUCCESS;
}

static CUresult not_supported(void)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}

__attribute__((visibility("default"))) CUresult
cuGetProcAddress_v2(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags,
                    CUdriverProcAddressQueryResult *symbolStatus)
{
    /*
     * A symbol gets the function of the first prefix that it starts with. The functions leave out
     * any trailing parameters that they do not use.
     */
    static const struct {
        const char *prefix;
        void *function;
    } functions[] = {
        {"cuInit", init},
        {"cuGetError", describe_error},
        {"cuDeviceGetCount", device_count},
        {"cuDeviceGetName", device_name},
        {"cuDeviceGetUuid", device_uuid},
        {"cuDeviceGetAttribute", not_supported},
        {"cuDeviceGet", device_get},
        {"cuDeviceTotalMem", device_memory},
        {"cuDevicePrimaryCtxRetain", context_retain},
        {"cuDevicePrimaryCtxRelease", succeed},
        {"cuCtx", succeed},
        {"cuMemGetInfo", memory_info},
        {"cuMemAlloc", allocate},
        {"cuMemHostAlloc", allocate},
        {"cuMemFree", unmap},
        {"cuMemHost", succeed},
        {"cuMemcpyAsync", copy},
        {"cuIpcGetMemHandle", ipc_export},
        {"cuIpcOpenMemHandle", ipc_open},
        {"cuIpcCloseMemHandle", unmap},
        {"cuStreamCreate", create_handle},
        {"cuEventCreate", create_handle},
        {"cuStream", succeed},
        {"cuEvent", succeed},
        {"", not_supported},
    };
    (void)cudaVersion, (void)flags, (void)symbolStatus;
    size_t i = 0;
    while (strncmp(symbol, functions[i].prefix, strlen(functions[i].prefix)) != 0)
        i++;
    *pfn = functions[i].function;
    return CUDA_SUCCESS;
}

#endif
