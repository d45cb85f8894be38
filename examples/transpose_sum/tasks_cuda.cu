/*
 * The CUDA versions of the task functions that tiles.h describes. None of them waits for the GPU.
 */
#include "../common/cuda.h"
#include "tiles.h"

enum {
    WARP = 32,
    WARPS = BLOCK_SIZE / WARP,
    SQUARES_IN_BLOCK = 4 /* each block takes several, so that fewer blocks contend for the sum */
};

/* A batch of the inputs of `total`, which is passed to a kernel by value. */
struct terms {
    const double *values[BLOCK_SIZE];
    size_t count;
};

static __global__ void generate_tile(double *tile, size_t edge, uint64_t row, uint64_t column)
{
    size_t i = thread_index();
    if (i < edge * edge)
        tile[i] = element_at(row + i / edge, column + i % edge);
}

/* Adds every thread's `term` to `*sum`. All of a block's threads must call this together. */
static __device__ void add_up(double term, double *sum)
{
    __shared__ double warp_sums[WARPS];
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        term += __shfl_down_sync(~0U, term, distance);
    if (threadIdx.x % WARP == 0)
        warp_sums[threadIdx.x / WARP] = term;
    __syncthreads();
    if (threadIdx.x > 0)
        return;
    for (int i = 1; i < WARPS; i++)
        term += warp_sums[i];
    atomicAdd(sum, term);
}

static __device__ double read_or_zero(const double *tile, size_t edge, size_t row, size_t column)
{
    return row < edge && column < edge ? tile[row * edge + column] : 0;
}

/*
 * Adds all the elements of a + b^T to `*sum`, in squares of WARP by WARP elements. Each square of b
 * is transposed in shared memory, so that warps read both tiles along their rows.
 */
static __global__ void add_squares(const double *a, const double *b, size_t edge, double *sum)
{
    __shared__ double square[WARP][WARP + 1];
    unsigned x = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    size_t left = blockIdx.x * WARP;
    double term = 0;
    for (unsigned i = 0; i < SQUARES_IN_BLOCK; i++) {
        size_t top = (blockIdx.y * SQUARES_IN_BLOCK + i) * WARP;
        for (unsigned y = 0; y < WARP; y += WARPS)
            square[y + warp][x] = read_or_zero(b, edge, left + y + warp, top + x);
        __syncthreads();
        for (unsigned y = 0; y < WARP; y += WARPS)
            term += read_or_zero(a, edge, top + y + warp, left + x) + square[x][y + warp];
        __syncthreads();
    }
    add_up(term, sum);
}

static __global__ void add_terms(terms batch, double *sum)
{
    add_up(threadIdx.x < batch.count ? *batch.values[threadIdx.x] : 0, sum);
}

/* Allocates the output, a single double, and sets it to 0. Returns NULL if that fails. */
static double *output_zero(treadle_call *call)
{
    double *sum = (double *)treadle_output(call, 0, sizeof *sum);
    if (sum)
        cudaMemsetAsync(sum, 0, sizeof *sum, stream_of(call));
    return sum;
}

TREADLE_CUDA(generate, call)
{
    size_t edge = (size_t)treadle_arg_int(call, "edge", 0);
    uint64_t row = (uint64_t)treadle_arg_int(call, "row", 0);
    uint64_t column = (uint64_t)treadle_arg_int(call, "column", 0);
    double *tile = (double *)treadle_output(call, 0, edge * edge * sizeof *tile);
    if (!tile)
        return TREADLE_FAILED;
    generate_tile<<<blocks_for(edge * edge), BLOCK_SIZE, 0, stream_of(call)>>>(tile, edge, row,
                                                                               column);
    return cuda_status(call);
}

TREADLE_CUDA(add_transposed, call)
{
    size_t edge = (size_t)treadle_arg_int(call, "edge", 0);
    const double *a = (const double *)treadle_input(call, 0, NULL);
    const double *b = (const double *)treadle_input(call, 1, NULL);
    double *sum = output_zero(call);
    if (!a || !b || !sum)
        return TREADLE_FAILED;
    unsigned squares = (unsigned)((edge + WARP - 1) / WARP);
    dim3 grid(squares, (squares + SQUARES_IN_BLOCK - 1) / SQUARES_IN_BLOCK);
    add_squares<<<grid, BLOCK_SIZE, 0, stream_of(call)>>>(a, b, edge, sum);
    return cuda_status(call);
}

TREADLE_CUDA(total, call)
{
    double *sum = output_zero(call);
    if (!sum)
        return TREADLE_FAILED;
    for (size_t next = 0, count = treadle_input_count(call); next < count;) {
        terms batch;
        for (batch.count = 0; batch.count < BLOCK_SIZE && next < count; batch.count++)
            if (!(batch.values[batch.count] = (const double *)treadle_input(call, next++, NULL)))
                return TREADLE_FAILED;
        add_terms<<<1, BLOCK_SIZE, 0, stream_of(call)>>>(batch, sum);
    }
    return cuda_status(call);
}
