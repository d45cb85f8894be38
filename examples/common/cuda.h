/* Helpers for the examples' CUDA tasks: sizing a kernel launch, checking it, and reading back. */
#ifndef COMMON_CUDA_H
#define COMMON_CUDA_H

#include <cuda_runtime.h>
#include <treadle/task.h>

enum {
    BLOCK_SIZE = 256
};

static inline cudaStream_t stream_of(treadle_call *call)
{
    return (cudaStream_t)treadle_stream(call);
}

/*
 * Fails the task if a CUDA call has failed. The CUDA runtime remembers an error, so one check
 * covers all the calls before it.
 */
static inline treadle_status cuda_status(treadle_call *call)
{
    cudaError_t error = cudaGetLastError();
    return error == cudaSuccess ? TREADLE_OK : treadle_fail(call, "%s", cudaGetErrorString(error));
}

/*
 * Copies `size` bytes from the GPU to host memory. The call waits for the copy, and so for all the
 * work that the task has enqueued before it.
 */
static inline treadle_status read_back(treadle_call *call, void *to, const void *from, size_t size)
{
    cudaMemcpyAsync(to, from, size, cudaMemcpyDeviceToHost, stream_of(call));
    cudaStreamSynchronize(stream_of(call));
    return cuda_status(call);
}

/* Returns a number of blocks that is enough for `threads`. It is never 0, which CUDA refuses. */
static inline unsigned blocks_for(size_t threads)
{
    return (unsigned)(threads / BLOCK_SIZE + 1);
}

/* Returns the calling thread's number in a kernel whose blocks have BLOCK_SIZE threads. */
static inline __device__ size_t thread_index()
{
    return (size_t)blockIdx.x * BLOCK_SIZE + threadIdx.x;
}

/*
 * Claims `count` consecutive places at the end of an array, whose length is `*cursor`, and returns
 * the index of the first. All of a block's threads must call this together. They add up their
 * counts in shared memory, so that only one of them contends for the cursor.
 */
static inline __device__ uint32_t claim(uint32_t *cursor, uint32_t count)
{
    __shared__ uint32_t block_count, block_start;
    if (threadIdx.x == 0)
        block_count = 0;
    __syncthreads();
    uint32_t place_in_block = atomicAdd(&block_count, count);
    __syncthreads();
    if (threadIdx.x == 0)
        block_start = atomicAdd(cursor, block_count);
    __syncthreads();
    return block_start + place_in_block;
}

#endif
