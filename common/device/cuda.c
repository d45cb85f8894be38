#include "common/device/cuda.h"

#ifdef HAVE_CUDA
#include "common/device/cuda_driver.h"

#include <stdio.h>
#include <stdlib.h>

_Static_assert(sizeof(CUipcMemHandle) <= SLAB_HANDLE_SIZE, "an IPC handle must fit a slab's");

struct gpu {
    struct device device;
    struct cuda_driver cu;
    CUdevice handle;
    CUcontext context; /* the primary one, which the CUDA runtime uses too */
    CUstream stream;
};

struct cuda_probe {
    struct cuda_driver cu;
};

/* Every operation runs between these two, and so leaves the caller's current context alone. */

static struct gpu *enter(struct device *device)
{
    struct gpu *gpu = CONTAINER_OF(device, struct gpu, device);
    gpu->cu.context_push(gpu->context);
    return gpu;
}

/* `err` is NULL where nothing could be done about a failure. */
static bool leave(struct gpu *gpu, CUresult result, const char *action, struct error *err)
{
    CUcontext popped;
    gpu->cu.context_pop(&popped);
    return !err || cuda_check(&gpu->cu, result, action, err);
}

static char *as_pointer(CUdeviceptr address)
{
    return (char *)address; /* NOLINT(performance-no-int-to-ptr): addresses are unified */
}

static bool slab_create(struct device *device, struct slab_memory *slab, struct error *err)
{
    struct gpu *gpu = enter(device);
    CUdeviceptr base = 0;
    CUipcMemHandle handle = {0};
    CUresult result = gpu->cu.memory_alloc(&base, slab->size);
    if (result == CUDA_SUCCESS) {
        result = gpu->cu.ipc_export(&handle, base);
        if (result != CUDA_SUCCESS)
            gpu->cu.memory_free(base);
    }
    slab->base = as_pointer(base);
    memcpy(slab->handle, &handle, sizeof handle);
    return leave(gpu, result, "cannot allocate a slab", err);
}

static void slab_destroy(struct device *device, struct slab_memory *slab)
{
    struct gpu *gpu = enter(device);
    leave(gpu, gpu->cu.memory_free((CUdeviceptr)slab->base), NULL, NULL);
}

static bool slab_map(struct device *device, struct slab_memory *slab, struct error *err)
{
    struct gpu *gpu = enter(device);
    CUdeviceptr base = 0;
    CUipcMemHandle handle;
    memcpy(&handle, slab->handle, sizeof handle);
    CUresult result = gpu->cu.ipc_open(&base, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    slab->base = as_pointer(base);
    return leave(gpu, result, "cannot map a slab", err);
}

static void slab_unmap(struct device *device, struct slab_memory *slab)
{
    struct gpu *gpu = enter(device);
    leave(gpu, gpu->cu.ipc_close((CUdeviceptr)slab->base), NULL, NULL);
}

static void *pinned_alloc(struct device *device, size_t size, struct error *err)
{
    struct gpu *gpu = enter(device);
    void *memory = NULL;
    CUresult result = gpu->cu.pinned_alloc(&memory, size, CU_MEMHOSTALLOC_PORTABLE);
    return leave(gpu, result, "cannot allocate pinned memory", err) ? memory : NULL;
}

static void pinned_free(struct device *device, void *memory)
{
    struct gpu *gpu = enter(device);
    leave(gpu, gpu->cu.pinned_free(memory), NULL, NULL);
}

static void pin(struct device *device, void *memory, size_t size)
{
    struct gpu *gpu = enter(device);
    leave(gpu, gpu->cu.pin(memory, size, 0), NULL, NULL);
}

static void unpin(struct device *device, void *memory)
{
    struct gpu *gpu = enter(device);
    leave(gpu, gpu->cu.unpin(memory), NULL, NULL);
}

static bool copy(struct device *device, void *to, const void *from, size_t size, void *stream,
                 struct error *err)
{
    struct gpu *gpu = enter(device);
    CUresult result = gpu->cu.copy((CUdeviceptr)to, (CUdeviceptr)from, size, stream);
    return leave(gpu, result, "cannot copy GPU memory", err);
}

static void *own_stream(struct device *device)
{
    return CONTAINER_OF(device, struct gpu, device)->stream;
}

static bool stream_create(struct device *device, void **stream, struct error *err)
{
    struct gpu *gpu = enter(device);
    CUstream created = NULL;
    CUresult result = gpu->cu.stream_create(&created, CU_STREAM_NON_BLOCKING);
    *stream = created;
    return leave(gpu, result, "cannot create a stream", err);
}

static bool stream_wait(struct device *device, void *stream, struct error *err)
{
    struct gpu *gpu = enter(device);
    return leave(gpu, gpu->cu.stream_wait(stream), "the GPU's work failed", err);
}

static bool wait_for_all(struct device *device, struct error *err)
{
    struct gpu *gpu = enter(device);
    return leave(gpu, gpu->cu.context_wait(), "the GPU's work failed", err);
}

static bool record(struct device *device, void **event, unsigned flags, void *stream,
                   struct error *err)
{
    struct gpu *gpu = enter(device);
    CUevent recorded = *event;
    CUresult result = recorded ? CUDA_SUCCESS : gpu->cu.event_create(&recorded, flags);
    if (result == CUDA_SUCCESS) {
        *event = recorded;
        result = gpu->cu.event_record(recorded, stream);
    }
    return leave(gpu, result, "the GPU's work failed", err);
}

static bool event_record(struct device *device, void **event, void *stream, struct error *err)
{
    return record(device, event, CU_EVENT_DISABLE_TIMING, stream, err);
}

static bool stamp_record(struct device *device, void **stamp, void *stream, struct error *err)
{
    return record(device, stamp, CU_EVENT_DEFAULT, stream, err);
}

static bool stamp_interval(struct device *device, void *from, void *to, uint64_t *time,
                           struct error *err)
{
    struct gpu *gpu = enter(device);
    float milliseconds = 0;
    CUresult result = gpu->cu.event_interval(&milliseconds, from, to);
    *time = milliseconds > 0 ? (uint64_t)((double)milliseconds * MILLISECOND) : 0;
    return leave(gpu, result, "cannot time the GPU's work", err);
}

static enum event_state event_query(struct device *device, void *event, struct error *err)
{
    struct gpu *gpu = CONTAINER_OF(device, struct gpu, device);
    CUresult result = gpu->cu.event_query(event);
    if (result == CUDA_ERROR_NOT_READY)
        return EVENT_PENDING;
    return cuda_check(&gpu->cu, result, "the GPU's work failed", err) ? EVENT_DONE : EVENT_BROKEN;
}

static void event_destroy(struct device *device, void *event)
{
    if (event)
        CONTAINER_OF(device, struct gpu, device)->cu.event_destroy(event);
}

static void bind_gpu(struct device *device)
{
    struct gpu *gpu = CONTAINER_OF(device, struct gpu, device);
    gpu->cu.context_set(gpu->context);
}

static void close_gpu(struct device *device)
{
    struct gpu *gpu = CONTAINER_OF(device, struct gpu, device);
    if (gpu->stream)
        gpu->cu.stream_destroy(gpu->stream);
    if (gpu->context)
        gpu->cu.context_release(gpu->handle);
    free(gpu);
}

static const struct device_ops gpu_ops = {
    .close = close_gpu,
    .bind = bind_gpu,
    .slab_create = slab_create,
    .slab_destroy = slab_destroy,
    .slab_map = slab_map,
    .slab_unmap = slab_unmap,
    .pinned_alloc = pinned_alloc,
    .pinned_free = pinned_free,
    .pin = pin,
    .unpin = unpin,
    .copy = copy,
    .stream_create = stream_create,
    .stream = own_stream,
    .stream_wait = stream_wait,
    .wait = wait_for_all,
    .event_record = event_record,
    .event_query = event_query,
    .event_destroy = event_destroy,
    .stamp_record = stamp_record,
    .stamp_interval = stamp_interval,
};

/* As nvidia-smi prints it. */
static void format_uuid(char *out, const char *kind, const CUuuid *uuid)
{
    out = stpcpy(out, kind);
    for (int i = 0; i < 16; i++) {
        bool starts_group = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
        out += sprintf(out, "%s%02x", starts_group ? "-" : "", (unsigned char)uuid->bytes[i]);
    }
}

static bool list_gpus(const struct cuda_driver *cu, gpu_list *gpus, struct error *err)
{
    int count = 0;
    if (!cuda_check(cu, cu->init(0), "cannot start CUDA", err) ||
        !cuda_check(cu, cu->device_count(&count), "cannot count GPUs", err))
        return false;

    for (int i = 0; i < count; i++) {
        CUdevice handle;
        CUuuid uuid;
        if (!cuda_check(cu, cu->device_get(&handle, i), "cannot list GPUs", err) ||
            !cuda_check(cu, cu->device_uuid(&uuid, handle), "cannot list GPUs", err))
            return false;
        struct gpu_info gpu = {0};
        size_t total_bytes = 0;
        cu->device_name(gpu.model, sizeof gpu.model, handle);
        cu->device_memory(&total_bytes, handle);
        gpu.total_bytes = total_bytes;
        /* CUDA tells an instance from a GPU only by its name, as in "NVIDIA A100 MIG 1g.5gb". */
        format_uuid(gpu.id, strstr(gpu.model, " MIG ") ? "MIG" : "GPU", &uuid);
        memcpy(gpu.board, gpu.id, sizeof gpu.board);
        if (!vec_push(gpus, gpu))
            return fail_memory(err);
    }
    return true;
}

bool cuda_list(gpu_list *gpus, struct error *err)
{
    struct cuda_driver cu;
    return cuda_driver_load(&cu, err) && list_gpus(&cu, gpus, err);
}

static bool find_gpu(struct gpu *gpu, const char *id, struct error *err)
{
    const struct cuda_driver *cu = &gpu->cu;
    gpu_list gpus = {0};
    const struct gpu_info *found = list_gpus(cu, &gpus, err) ? gpus_find(&gpus, id, err) : NULL;
    bool ok = found && cuda_check(cu, cu->device_get(&gpu->handle, (int)(found - gpus.items)),
                                  "cannot list GPUs", err);
    if (ok) {
        snprintf(gpu->device.id, sizeof gpu->device.id, "%s", found->id);
        snprintf(gpu->device.model, sizeof gpu->device.model, "%s", found->model);
    }
    vec_free(&gpus);
    return ok;
}

static bool start_gpu(struct gpu *gpu, struct error *err)
{
    const struct cuda_driver *cu = &gpu->cu;
    if (!cuda_check(cu, cu->context_retain(&gpu->context, gpu->handle), "no CUDA context", err))
        return false;

    enter(&gpu->device);
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    cu->memory_info(&free_bytes, &total_bytes);
    gpu->device.free_bytes = free_bytes;
    gpu->device.total_bytes = total_bytes;
    return leave(gpu, cu->stream_create(&gpu->stream, CU_STREAM_NON_BLOCKING),
                 "cannot create a stream", err);
}

struct device *cuda_device_open(const char *id, struct error *err)
{
    struct gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu) {
        (void)fail_memory(err);
        return NULL;
    }
    gpu->device = (struct device){.ops = &gpu_ops, .is_gpu = true};
    if (cuda_driver_load(&gpu->cu, err) && find_gpu(gpu, id, err) && start_gpu(gpu, err))
        return &gpu->device;
    error_add_context(err, "cannot use device '%s'", id);
    close_gpu(&gpu->device);
    return NULL;
}

struct cuda_probe *cuda_probe_open(void)
{
    struct error ignored;
    struct cuda_probe *probe = malloc(sizeof *probe);
    if (probe && cuda_driver_load(&probe->cu, &ignored))
        return probe;
    free(probe);
    return NULL;
}

int cuda_probe_pointer(const struct cuda_probe *probe, const void *pointer)
{
    unsigned type = 0;
    int index = -1;
    CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void *answers[] = {&type, &index};
    if (!probe || probe->cu.pointer_attributes(COUNT_OF(wanted), wanted, answers,
                                               (CUdeviceptr)pointer) != CUDA_SUCCESS)
        return -1;
    return type == CU_MEMORYTYPE_DEVICE ? index : -1;
}

int cuda_probe_thread(const struct cuda_probe *probe)
{
    CUdevice index = -1;
    return probe && probe->cu.context_device(&index) == CUDA_SUCCESS ? index : -1;
}

void cuda_probe_close(struct cuda_probe *probe)
{
    free(probe);
}

#endif
