/*
 * Freivalds' test checks that C x = A (B x) for a random vector x, which takes only quadratic time.
 * The arithmetic is modulo 2^64 and the elements are below 2^25, so a wrong C passes for fewer than
 * one x in 2^38.
 */
#include "check.h"

#include "../common/must.h"
#include "matrix.h"

#include <math.h>
#include <stdbool.h>

enum {
    SEED_X = 3
};

/*
 * Returns the product of the matrix `seed` and the vector `x`, which the caller frees. The matrix
 * is generated again here, so that the test trusts nothing from the cluster.
 */
static uint64_t *multiply_generated(uint64_t seed, const uint64_t *x, size_t order)
{
    uint64_t *y = must_allocate(order, sizeof *y);
    for (size_t row = 0; row < order; row++)
        for (size_t column = 0; column < order; column++)
            y[row] += (uint64_t)element_of(seed, row, column) * x[column];
    return y;
}

/* Adds the product of `block` and `x` to `y`. Exits unless every element is an exact integer. */
static void add_block_product(const float *block, size_t edge, const uint64_t *x, uint64_t *y)
{
    for (size_t row = 0; row < edge; row++) {
        for (size_t column = 0; column < edge; column++) {
            float element = block[row * edge + column];
            bool is_in_range = fabsf(element) <= 0x1p24F; /* false for NaN too */
            if (!is_in_range || element != (float)(int64_t)element)
                errx(EXIT_FAILURE, "the product has the element %g", element);
            y[row] += (uint64_t)(int64_t)element * x[column];
        }
    }
}

void check_product(treadle_client *client, treadle_future *const *c, size_t grid, size_t edge)
{
    size_t order = grid * edge, block_size = edge * edge * sizeof(float);
    uint64_t *x = must_allocate(order, sizeof *x), *cx = must_allocate(order, sizeof *cx);
    for (size_t i = 0; i < order; i++)
        x[i] = random_bits(SEED_X, i);

    float *block = must_allocate(1, block_size);
    for (size_t i = 0; i < grid; i++) {
        for (size_t j = 0; j < grid; j++) {
            must(treadle_get_part(client, c[i * grid + j], block, block_size, NULL,
                                  TREADLE_FOREVER));
            add_block_product(block, edge, x + j * edge, cx + i * edge);
        }
    }

    uint64_t *bx = multiply_generated(SEED_B, x, order);
    uint64_t *abx = multiply_generated(SEED_A, bx, order);
    for (size_t row = 0; row < order; row++)
        if (cx[row] != abx[row])
            errx(EXIT_FAILURE, "row %zu of the product is wrong", row);
    free(abx);
    free(bx);
    free(block);
    free(cx);
    free(x);
}
