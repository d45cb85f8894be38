/*
 * The matrices that the client and the plugin agree on. A matrix is a square grid of blocks, and a
 * block is a square of floats, stored row after row. A seed determines a matrix's elements.
 */
#ifndef MATMUL_MATRIX_H
#define MATMUL_MATRIX_H

#include "../common/random.h"

enum {
    TILE = 32, /* a block's edge is a multiple of this */
    SEED_A = 1,
    SEED_B = 2
};

/*
 * Returns an element of the matrix `seed`. It is an integer from -4 to 3, so that a sum of up to
 * 2^20 products is exact in a float, in any order.
 */
static inline HOST_DEVICE int element_of(uint64_t seed, uint64_t row, uint64_t column)
{
    return (int)(random_bits(seed, row << 32 | column) & 7) - 4;
}

#endif
