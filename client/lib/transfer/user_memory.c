/*
 * Asks the CUDA driver about the program's pointers. A GPU is opened only if the program already
 * works with it, so a client that uses only host memory never starts CUDA.
 */
#include "client/lib/transfer/user_memory.h"

#include "client/lib/base/api.h"
#include "client/lib/base/client.h"
#include "common/device/cuda.h"
#include "common/device/cuda_probe.h"
#include "proto/transfer/staging.h"

#include <stdio.h>

struct user_memory {
    struct cuda_probe *probe;  /* NULL if there is no CUDA driver */
    VEC(struct device *) gpus; /* by CUDA's index, and NULL until used; the lock guards them */
};

bool user_memory_init(treadle_client *client)
{
    client->user_memory = calloc(1, sizeof *client->user_memory);
    if (!client->user_memory)
        return false;
    client->user_memory->probe = cuda_probe_open();
    return true;
}

void user_memory_free(treadle_client *client)
{
    struct user_memory *memory = client->user_memory;
    if (!memory)
        return;
    vec_each(gpu, &memory->gpus)
        device_close(*gpu);
    vec_free(&memory->gpus);
    cuda_probe_close(memory->probe);
    free(memory);
}

static struct device *find_or_open_gpu(struct user_memory *memory, size_t index, struct error *err)
{
    while (memory->gpus.count <= index) {
        if (!vec_push(&memory->gpus, NULL)) {
            (void)fail_memory(err);
            return NULL;
        }
    }
    if (!memory->gpus.items[index]) {
        char id[24];
        snprintf(id, sizeof id, "%zu", index);
        memory->gpus.items[index] = cuda_device_open(id, err);
    }
    return memory->gpus.items[index];
}

static struct device *get_gpu(treadle_client *client, int index, struct error *err)
{
    client_lock(client);
    struct device *gpu = find_or_open_gpu(client->user_memory, (size_t)index, err);
    client_unlock(client);
    return gpu;
}

/*
 * The ferry is the GPU on which the calling thread has a context, if there is one. Data that fits
 * one staging buffer gets no ferry. A transfer works without one, so an error here is ignored.
 */
static struct device *choose_ferry(treadle_client *client, size_t size)
{
    if (size <= STAGING_BUFFER_SIZE)
        return NULL;
    int index = cuda_probe_gpu_of_thread(client->user_memory->probe);
    if (index < 0)
        return NULL;
    struct error ignored;
    return get_gpu(client, index, &ignored);
}

bool user_memory_locate(treadle_client *client, const void *data, size_t size, void *stream,
                        struct region *region, struct error *err)
{
    *region = (struct region){.data = (char *)data, .size = size};
    if (size == 0)
        return true;
    if (!api_require(data, "the memory", err))
        return false;

    int gpu_index = cuda_probe_gpu_of_pointer(client->user_memory->probe, data);
    if (gpu_index < 0) {
        region->ferry = choose_ferry(client, size);
        return true;
    }
    region->gpu = get_gpu(client, gpu_index, err);
    if (!region->gpu)
        return false;
    return region->gpu->ops->stream_wait(region->gpu, stream, err);
}
