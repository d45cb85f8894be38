/* GPU memory comes from the CUDA runtime. A build without nvcc always uses host memory. */
#include "memory.h"

#include "../common/must.h"

#include <string.h>

#ifdef HAVE_NVCC
#include <cuda_runtime_api.h>

static void must_cuda(cudaError_t error)
{
    if (error != cudaSuccess)
        errx(EXIT_FAILURE, "%s", cudaGetErrorString(error));
}
#endif

struct memory memory_allocate(size_t size, bool wants_gpu)
{
    struct memory memory = {0};
#ifdef HAVE_NVCC
    int gpu_count = 0;
    memory.is_gpu = wants_gpu && cudaGetDeviceCount(&gpu_count) == cudaSuccess && gpu_count > 0;
    if (memory.is_gpu) {
        must_cuda(cudaMalloc(&memory.data, size));
        return memory;
    }
#endif
    (void)wants_gpu;
    memory.data = must_allocate(size, 1);
    return memory;
}

void memory_read_and_clear(struct memory memory, void *to, size_t size)
{
#ifdef HAVE_NVCC
    if (memory.is_gpu) {
        must_cuda(cudaMemcpy(to, memory.data, size, cudaMemcpyDeviceToHost));
        must_cuda(cudaMemset(memory.data, 0, size));
        must_cuda(cudaDeviceSynchronize());
        return;
    }
#endif
    memcpy(to, memory.data, size);
    memset(memory.data, 0, size);
}

void memory_free(struct memory memory)
{
#ifdef HAVE_NVCC
    if (memory.is_gpu) {
        must_cuda(cudaFree(memory.data));
        return;
    }
#endif
    free(memory.data);
}
