/* The CUDA task functions that only benchmarks need. */
#include "examples/common/cuda.h"
#include "tasks.h"

#include <chrono>

/* Writes the counter `from`, advanced by one step, to `to`. The two may be the same. */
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

static void *create_event(treadle_call *)
{
    cudaEvent_t event = NULL;
    cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    return event;
}

/*
 * The floor for a chain of tasks: times `steps` kernel launches in one task, until the last kernel
 * has ended. The argument `bookkeeping` says what follows each kernel launch.
 */
TREADLE_CUDA(bare_loop, call)
{
    int64_t steps = treadle_arg_int(call, "steps", 0);
    int64_t bookkeeping = treadle_arg_int(call, "bookkeeping", NO_EVENTS);
    cudaStream_t stream = stream_of(call);
    cudaEvent_t event = (cudaEvent_t)treadle_state(call, TREADLE_PER_STREAM, create_event, NULL);
    counter *scratch = (counter *)treadle_scratch(call, sizeof *scratch);
    if (!event || !scratch)
        return TREADLE_FAILED;
    cudaMemsetAsync(scratch, 0, sizeof *scratch, stream);
    cudaStreamSynchronize(stream);

    auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < steps; i++) {
        count_step<<<1, 1, 0, stream>>>(scratch, scratch);
        if (bookkeeping != NO_EVENTS)
            cudaEventRecord(event, stream);
        while (bookkeeping == POLL_EVENT && cudaEventQuery(event) == cudaErrorNotReady)
            continue;
    }
    cudaStreamSynchronize(stream);
    std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

    bare_loop result = {elapsed.count(), {}};
    treadle_status status = read_back(call, &result.counter, scratch, sizeof *scratch);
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
