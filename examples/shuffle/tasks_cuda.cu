/* The CUDA versions of the task functions that keys.h describes. A thread handles one key. */
#include "../common/cuda.h"
#include "tasks.h"

static __global__ void generate_keys(uint64_t *keys, size_t count, uint64_t first)
{
    size_t i = thread_index();
    if (i < count)
        keys[i] = key_number(first + i);
}

static __global__ void count_keys(const uint64_t *keys, size_t count, uint32_t owner_count,
                                  deal *state)
{
    size_t i = thread_index();
    if (i < count)
        atomicAdd(&state->counts[owner_of(keys[i], owner_count)], 1ULL);
}

static __global__ void deal_keys(const uint64_t *keys, size_t count, uint32_t owner_count,
                                 deal *state)
{
    size_t i = thread_index();
    if (i >= count)
        return;
    uint32_t owner = owner_of(keys[i], owner_count);
    state->pieces[owner][atomicAdd(&state->counts[owner], 1ULL)] = keys[i];
}

TREADLE_CUDA(generate, call)
{
    uint64_t first = (uint64_t)treadle_arg_int(call, "first", 0);
    size_t count = (size_t)treadle_arg_int(call, "count", 0);
    uint64_t *keys = (uint64_t *)treadle_output(call, 0, count * sizeof *keys);
    if (!keys)
        return TREADLE_FAILED;
    generate_keys<<<blocks_for(count), BLOCK_SIZE, 0, stream_of(call)>>>(keys, count, first);
    return cuda_status(call);
}

/* This function waits for the GPU once, to learn the sizes of its outputs. */
TREADLE_CUDA(split, call)
{
    size_t size;
    const uint64_t *keys = (const uint64_t *)treadle_input(call, 0, &size);
    uint32_t owner_count = count_owners(call);
    deal on_host, *on_gpu = (deal *)treadle_scratch(call, sizeof *on_gpu);
    if (!keys || owner_count == 0 || !on_gpu)
        return TREADLE_FAILED;
    size_t count = size / sizeof *keys;
    cudaStream_t stream = stream_of(call);

    cudaMemsetAsync(on_gpu, 0, sizeof *on_gpu, stream);
    count_keys<<<blocks_for(count), BLOCK_SIZE, 0, stream>>>(keys, count, owner_count, on_gpu);
    if (read_back(call, &on_host, on_gpu, sizeof on_host) != TREADLE_OK ||
        !allocate_pieces(call, &on_host))
        return TREADLE_FAILED;

    /* `on_host` may go out of scope: this call has read pageable memory by the time it returns. */
    cudaMemcpyAsync(on_gpu, &on_host, sizeof on_host, cudaMemcpyHostToDevice, stream);
    deal_keys<<<blocks_for(count), BLOCK_SIZE, 0, stream>>>(keys, count, owner_count, on_gpu);
    return cuda_status(call);
}

TREADLE_CUDA(join, call)
{
    char *end = allocate_joined(call);
    if (!end)
        return TREADLE_FAILED;
    for (size_t i = 0; i < treadle_input_count(call); i++) {
        size_t size;
        const void *piece = treadle_input(call, i, &size);
        if (size > 0)
            cudaMemcpyAsync(end, piece, size, cudaMemcpyDeviceToDevice, stream_of(call));
        end += size;
    }
    return cuda_status(call);
}
