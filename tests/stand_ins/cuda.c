/*
 * A stand-in for the CUDA driver, on the machine of machine.h: enough for a worker to start on a
 * GPU, run commands and move buffers. Its memory is the host's, and it runs no kernel. Like the
 * driver, it reads CUDA_VISIBLE_DEVICES once, numbers the largest GPUs first, and sees one
 * instance.
 */
#include "tests/stand_ins/machine.h"

#ifdef HAVE_CUDA
#include <cuda.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static struct stand_in_machine visible;
static bool has_started;
static CUdevice current;

static struct mapping {
    void *base;
    size_t size;
    int fd;
} mappings[256];

/* ---- Devices ---- */

static void add_visible(const struct stand_in_device *device)
{
    device += device->instance_count > 0;
    if (*visible.devices[0].id == 'M')
        return;
    if (*device->id == 'M')
        visible.count = 0;
    visible.devices[visible.count++] = *device;
}

static CUresult init(void)
{
    struct stand_in_machine machine = stand_in_machine();
    const struct stand_in_device *boards[COUNT_OF(machine.devices)];
    size_t count = 0;
    for (size_t i = 0; i < machine.count && !has_started; i++) {
        if (machine.devices[i].board != i || machine.devices[i].is_hidden)
            continue;
        size_t place = count++;
        for (; place > 0 && boards[place - 1]->total_bytes < machine.devices[i].total_bytes;
             place--)
            boards[place] = boards[place - 1];
        boards[place] = &machine.devices[i];
    }

    const char *entry = getenv("CUDA_VISIBLE_DEVICES");
    for (size_t i = 0; i < count && !entry; i++)
        add_visible(boards[i]);
    for (; entry && *entry && !has_started; entry += *entry == ',') {
        size_t length = strcspn(entry, ",");
        if (length == 1 && (size_t)(*entry - '0') < count)
            add_visible(boards[*entry - '0']);
        for (size_t i = 0; i < machine.count; i++)
            if (length > 4 && strncmp(machine.devices[i].id, entry, length) == 0)
                add_visible(&machine.devices[i]);
        entry += length;
    }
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
    unsigned long start = strtoul(visible.devices[device].id + strlen("GPU-"), NULL, 16);
    *uuid = (CUuuid){{(char)(start >> 24), (char)(start >> 16)}};
    return CUDA_SUCCESS;
}

static CUresult device_memory(size_t *total, CUdevice device)
{
    *total = visible.devices[device].total_bytes;
    return CUDA_SUCCESS;
}

/* Of a context, a stream or an event. */
static CUresult create(void **handle)
{
    *handle = &visible;
    return CUDA_SUCCESS;
}

static CUresult context_retain(void **context, CUdevice device)
{
    current = device;
    return create(context);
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

/* ---- Finding them ---- */

static CUresult explain(CUresult result, const char **text)
{
    *text = result == CUDA_ERROR_NO_DEVICE ? "no device" : "not in the stand-in";
    return CUDA_SUCCESS;
}

static CUresult succeed(void)
{
    return CUDA_SUCCESS;
}

static CUresult refuse(void)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}

__attribute__((visibility("default"))) CUresult
cuGetProcAddress_v2(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags,
                    CUdriverProcAddressQueryResult *symbolStatus)
{
    /* The first whose name starts so. They leave out the last parameters if they have no use. */
    static const struct {
        const char *prefix;
        void *function;
    } functions[] = {
        {"cuInit", init},
        {"cuGetError", explain},
        {"cuDeviceGetCount", device_count},
        {"cuDeviceGetName", device_name},
        {"cuDeviceGetUuid", device_uuid},
        {"cuDeviceGetAttribute", refuse},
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
        {"cuStreamCreate", create},
        {"cuEventCreate", create},
        {"cuStream", succeed},
        {"cuEvent", succeed},
        {"", refuse},
    };
    (void)cudaVersion, (void)flags, (void)symbolStatus;
    size_t i = 0;
    while (strncmp(symbol, functions[i].prefix, strlen(functions[i].prefix)) != 0)
        i++;
    *pfn = functions[i].function;
    return CUDA_SUCCESS;
}

#endif
