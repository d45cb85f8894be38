/*
 * The CUDA versions of the task functions that tasks.h describes. Each kernel has a thread for each
 * element of the matrix block that it makes.
 */
#include "../common/cuda.h"
#include "tasks.h"

static __global__ void __launch_bounds__(TILE *TILE) generate_block(generation work)
{
    size_t row = blockIdx.y * TILE + threadIdx.y, column = blockIdx.x * TILE + threadIdx.x;
    work.block[row * work.edge + column] =
        (float)element_of(work.seed, work.row + row, work.column + column);
}

/* The threads load a and b into shared memory together, one square of TILE by TILE at a time. */
static __global__ void __launch_bounds__(TILE *TILE) multiply_blocks(product work)
{
    __shared__ float a[TILE][TILE], b[TILE][TILE];
    unsigned y = threadIdx.y, x = threadIdx.x;
    size_t row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = work.is_first ? 0 : work.c[row * work.edge + column];
    for (size_t start = 0; start < work.edge; start += TILE) {
        a[y][x] = work.a[row * work.edge + start + x];
        b[y][x] = work.b[(start + y) * work.edge + column];
        __syncthreads();
        for (unsigned k = 0; k < TILE; k++)
            sum += a[y][k] * b[k][x];
        __syncthreads();
    }
    work.c[row * work.edge + column] = sum;
}

static dim3 square(size_t edge)
{
    return dim3((unsigned)edge, (unsigned)edge);
}

TREADLE_CUDA(generate, call)
{
    generation work;
    if (!generation_prepare(call, &work))
        return TREADLE_FAILED;
    generate_block<<<square(work.edge / TILE), square(TILE), 0, stream_of(call)>>>(work);
    return cuda_status(call);
}

TREADLE_CUDA(multiply, call)
{
    product work;
    if (!product_prepare(call, &work))
        return TREADLE_FAILED;
    multiply_blocks<<<square(work.edge / TILE), square(TILE), 0, stream_of(call)>>>(work);
    return cuda_status(call);
}
