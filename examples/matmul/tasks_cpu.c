/* The CPU versions of the task functions that tasks.h describes. */
#include "tasks.h"

#include <string.h>

TREADLE_CPU(generate, call)
{
    struct generation work;
    if (!generation_prepare(call, &work))
        return TREADLE_FAILED;
    for (size_t i = 0; i < work.edge; i++)
        for (size_t j = 0; j < work.edge; j++)
            work.block[i * work.edge + j] =
                (float)element_of(work.seed, work.row + i, work.column + j);
    return TREADLE_OK;
}

/*
 * Adds the product's share to TILE elements of one row of c, starting at `column`. The inner loop
 * is unrolled so that the sums stay in vector registers.
 */
static void multiply_strip(const struct product *work, size_t row, size_t column)
{
    float sums[TILE] = {0};
    for (size_t k = 0; k < work->edge; k++) {
#pragma GCC unroll 32
        for (size_t j = 0; j < TILE; j++)
            sums[j] += work->a[row * work->edge + k] * work->b[k * work->edge + column + j];
    }
    for (size_t j = 0; j < TILE; j++)
        work->c[row * work->edge + column + j] += sums[j];
}

TREADLE_CPU(multiply, call)
{
    struct product work;
    if (!product_prepare(call, &work))
        return TREADLE_FAILED;
    if (work.is_first)
        memset(work.c, 0, work.edge * work.edge * sizeof *work.c);
    for (size_t column = 0; column < work.edge; column += TILE)
        for (size_t row = 0; row < work.edge; row++)
            multiply_strip(&work, row, column);
    return TREADLE_OK;
}
