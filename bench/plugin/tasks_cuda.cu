/* The CUDA task functions that only benchmarks need. */
#include "tasks.h"

#include <chrono>
#include <cuda_runtime.h>
#include <treadle/task.h>

/* `to` may be `from`. */
static __global__ void count_step(counter *to, const counter *from)
{
    counter old = *from;
    to->steps = old.steps + 1;
    to->steps_in_place = old.steps_in_place + (old.address == (uint64_t)to);
    to->address = (uint64_t)to;
}

static __device__ uint64_t gpu_time()
{
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

static __global__ void spin_for(uint64_t nanoseconds, interval *busy)
{
    uint64_t start = gpu_time(), now = start;
    while (now - start < nanoseconds)
        now = gpu_time();
    busy->start = start;
    busy->end = now;
}

static cudaStream_t stream_of(treadle_call *call)
{
    return (cudaStream_t)treadle_stream(call);
}

/* The CUDA runtime remembers an error, so one look covers all the calls before it. */
static treadle_status cuda_status(treadle_call *call)
{
    cudaError_t error = cudaGetLastError();
    return error == cudaSuccess ? TREADLE_OK : treadle_fail(call, "%s", cudaGetErrorString(error));
}

TREADLE_CUDA(new_counter, call)
{
    void *zeroed = treadle_output(call, 0, sizeof(counter));
    if (!zeroed)
        return TREADLE_FAILED;
    cudaMemsetAsync(zeroed, 0, sizeof(counter), stream_of(call));
    return cuda_status(call);
}

TREADLE_CUDA(step, call)
{
    const counter *from = (const counter *)treadle_input(call, 0, NULL);
    counter *to = (counter *)treadle_output(call, 0, sizeof *to);
    if (!from || !to)
        return TREADLE_FAILED;
    count_step<<<1, 1, 0, stream_of(call)>>>(to, from);
    return cuda_status(call);
}

TREADLE_CUDA(step_in_place, call)
{
    counter *taken = (counter *)treadle_take_input(call, 0, 0, NULL);
    if (!taken)
        return TREADLE_FAILED;
    count_step<<<1, 1, 0, stream_of(call)>>>(taken, taken);
    return cuda_status(call);
}

/* Times `steps` launches and one synchronise. */
TREADLE_CUDA(bare_loop, call)
{
    int64_t steps = treadle_arg_int(call, "steps", 0);
    cudaStream_t stream = stream_of(call);
    counter *scratch = (counter *)treadle_scratch(call, sizeof *scratch);
    if (!scratch)
        return TREADLE_FAILED;
    cudaMemsetAsync(scratch, 0, sizeof *scratch, stream);
    cudaStreamSynchronize(stream);

    auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < steps; i++)
        count_step<<<1, 1, 0, stream>>>(scratch, scratch);
    cudaStreamSynchronize(stream);
    std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

    bare_loop result = {elapsed.count(), {}};
    cudaMemcpyAsync(&result.counter, scratch, sizeof *scratch, cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    treadle_status status = cuda_status(call);
    return status == TREADLE_OK ? treadle_output_value(call, 0, &result, sizeof result) : status;
}

/* Keeps one GPU thread busy for `nanoseconds`. */
TREADLE_CUDA(spin, call)
{
    uint64_t nanoseconds = (uint64_t)treadle_arg_int(call, "nanoseconds", 0);
    interval *busy = (interval *)treadle_output(call, 0, sizeof *busy);
    if (!busy)
        return TREADLE_FAILED;
    spin_for<<<1, 1, 0, stream_of(call)>>>(nanoseconds, busy);
    return cuda_status(call);
}
