/* The CUDA versions of the task functions that tasks.h describes. */
#include "tests/plugin/tasks.h"

#include <cuda_runtime.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <treadle/task.h>
#include <unistd.h>

enum {
    BLOCKS = 1024,
    THREADS = 256
};

#define for_each_index(i, size) \
    for (size_t i = blockIdx.x * THREADS + threadIdx.x; i < (size); i += BLOCKS * THREADS)

static __global__ void write_pattern(uint8_t *data, size_t size, uint64_t seed)
{
    for_each_index(i, size) data[i] = pattern_byte(seed, i);
}

static __global__ void find_mismatch(const uint8_t *data, size_t size, uint64_t seed,
                                     unsigned long long *first)
{
    for_each_index(i, size) if (data[i] != pattern_byte(seed, i)) atomicMin(first, i);
}

static __global__ void invert_bits(uint8_t *data, size_t size)
{
    for_each_index(i, size) data[i] = ~data[i];
}

/* Sleeps on the GPU, which delays whatever follows it on the stream. */
static __global__ void dawdle(int64_t milliseconds)
{
    for (int64_t i = 0; i < milliseconds; i++)
        __nanosleep(1000000);
}

/* Waits until `count` kernels have arrived. The limit of some 20 s only ends a failed test. */
static __global__ void await_others(unsigned *arrivals, unsigned count, int64_t *seen)
{
    atomicAdd(arrivals, 1);
    for (int i = 0; i < 20000 && atomicAdd(arrivals, 0) < count; i++)
        __nanosleep(1000000);
    *seen = atomicAdd(arrivals, 0);
}

static cudaStream_t stream_of(treadle_call *call)
{
    return (cudaStream_t)treadle_stream(call);
}

/* Fails the task if any CUDA call so far has failed. */
static treadle_status launched(treadle_call *call)
{
    cudaError_t error = cudaGetLastError();
    return error == cudaSuccess ? TREADLE_OK : treadle_fail(call, "%s", cudaGetErrorString(error));
}

TREADLE_CUDA(receive, call)
{
    (void)call;
    return TREADLE_OK;
}

/* With `delay_ms`, the bytes are written long after this function has returned. */
TREADLE_CUDA(fill, call)
{
    int64_t size = treadle_arg_int(call, "size", 0);
    void *scratch = treadle_scratch(call, treadle_arg_int(call, "scratch", 0));
    uint8_t *data = (uint8_t *)treadle_output(call, 0, size);
    if (!scratch || !data)
        return TREADLE_FAILED;
    dawdle<<<1, 1, 0, stream_of(call)>>>(treadle_arg_int(call, "delay_ms", 0));
    write_pattern<<<BLOCKS, THREADS, 0, stream_of(call)>>>(data, size,
                                                           treadle_arg_int(call, "seed", 0));
    treadle_shrink(call, 0, treadle_arg_int(call, "keep", size));
    return launched(call);
}

TREADLE_CUDA(verify, call)
{
    size_t size;
    unsigned long long wrong = 0;
    const uint8_t *data = (const uint8_t *)treadle_input(call, 0, &size);
    unsigned long long *first = (unsigned long long *)treadle_scratch(call, sizeof wrong);
    if (!data || !first)
        return TREADLE_FAILED;
    cudaMemsetAsync(first, 0xff, sizeof wrong, stream_of(call));
    find_mismatch<<<BLOCKS, THREADS, 0, stream_of(call)>>>(data, size,
                                                           treadle_arg_int(call, "seed", 0), first);
    cudaMemcpyAsync(&wrong, first, sizeof wrong, cudaMemcpyDeviceToHost, stream_of(call));
    cudaStreamSynchronize(stream_of(call));
    if (launched(call) != TREADLE_OK || wrong < size)
        return treadle_fail(call, "byte %llu is wrong", wrong);
    return treadle_output_value(call, 0, &size, sizeof size);
}

TREADLE_CUDA(invert, call)
{
    size_t size;
    const void *input = treadle_input(call, 0, NULL);
    uint8_t *data = (uint8_t *)treadle_take_input(call, 0, 0, &size);
    if (!data)
        return TREADLE_FAILED;
    invert_bits<<<BLOCKS, THREADS, 0, stream_of(call)>>>(data, size);
    int64_t in_place = data == input;
    if (treadle_output_count(call) > 1)
        treadle_output_value(call, 1, &in_place, sizeof in_place);
    return launched(call);
}

/*
 * It is the kernel that never ends. The file `path` is created once the kernel has been launched.
 */
TREADLE_CUDA(endless, call)
{
    if (!treadle_scratch(call, treadle_arg_int(call, "scratch", 0)))
        return TREADLE_FAILED;
    dawdle<<<1, 1, 0, stream_of(call)>>>(INT64_MAX);
    if (launched(call) != TREADLE_OK)
        return TREADLE_FAILED;
    int fd = creat(treadle_arg_string(call, "path", ""), 0600);
    return fd >= 0 && close(fd) == 0 ? TREADLE_OK : treadle_fail(call, "cannot create the file");
}

static void *create_arrivals(treadle_call *call)
{
    void *arrivals;
    if (cudaMalloc(&arrivals, sizeof(unsigned)) != cudaSuccess)
        return NULL;
    cudaMemsetAsync(arrivals, 0, sizeof(unsigned), stream_of(call));
    cudaStreamSynchronize(stream_of(call));
    return arrivals;
}

static void *remember_stream(treadle_call *call)
{
    uintptr_t *stream = (uintptr_t *)malloc(sizeof *stream);
    if (stream)
        *stream = (uintptr_t)treadle_stream(call);
    return stream;
}

TREADLE_CUDA(meet, call)
{
    void *arrivals = treadle_state(call, TREADLE_PER_EXECUTOR, create_arrivals, NULL);
    void *state = treadle_state(call, TREADLE_PER_STREAM, remember_stream, free);
    int64_t *seen = (int64_t *)treadle_output(call, 1, sizeof *seen);
    if (!arrivals || !state || !seen)
        return TREADLE_FAILED;
    meeting_place place = {getpid(), (uintptr_t)treadle_stream(call), *(uintptr_t *)state};
    treadle_output_value(call, 0, &place, sizeof place);
    await_others<<<1, 1, 0, stream_of(call)>>>((unsigned *)arrivals,
                                               treadle_arg_int(call, "count", 1), seen);
    return launched(call);
}

TREADLE_CUDA(cuda_malloc, call)
{
    void *memory;
    if (cudaMalloc(&memory, treadle_arg_int(call, "size", 0)) != cudaSuccess)
        return treadle_fail(call, "no luck");
    cudaFree(memory);
    return TREADLE_OK;
}

/* The error appears only when the kernel runs, and it leaves the CUDA context unusable. */
TREADLE_CUDA(illegal_access, call)
{
    dawdle<<<1, 1, 0, stream_of(call)>>>(20);
    invert_bits<<<BLOCKS, THREADS, 0, stream_of(call)>>>((uint8_t *)8, 1);
    return TREADLE_OK;
}

/* NCCL's header is not needed for one call. Asking for the communicator has loaded the library. */
TREADLE_CUDA(all_reduce, call)
{
    enum {
        NCCL_INT64 = 4,
        NCCL_SUM = 0
    };
    typedef int all_reduce_fn(const void *, void *, size_t, int, int, void *, void *);

    void *communicator = treadle_nccl(call);
    int64_t *sum = (int64_t *)treadle_output(call, 0, 2 * sizeof *sum);
    if (!communicator || !sum)
        return TREADLE_FAILED;
    int64_t rank = (int64_t)treadle_rank(call);
    if (rank == treadle_arg_int(call, "failing_rank", -1))
        _exit(3);

    int64_t own[] = {treadle_arg_int(call, "plus", 0) + rank, (int64_t)communicator};
    cudaStream_t stream = (cudaStream_t)treadle_stream(call);
    cudaMemcpyAsync(sum, own, sizeof own, cudaMemcpyHostToDevice, stream);
    void *library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_NOLOAD);
    all_reduce_fn *reduce = (all_reduce_fn *)dlsym(library, "ncclAllReduce");
    int result = reduce(sum, sum, 1, NCCL_INT64, NCCL_SUM, communicator, stream);
    return result == 0 ? TREADLE_OK : treadle_fail(call, "NCCL has failed with %d", result);
}
