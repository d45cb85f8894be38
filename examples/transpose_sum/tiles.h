/*
 * The matrix that the client and the plugin agree on. It is a square grid of tiles. A tile is a
 * square of doubles, `edge` along each side, stored row after row. The task functions are:
 *
 *   generate         makes the tile whose first element is at `row` and `column` of the matrix
 *   add_transposed   takes the tiles a and b, and makes the sum of all the elements of a + b^T
 *   total            adds up its inputs, each of which is a single double
 */
#ifndef TRANSPOSE_SUM_TILES_H
#define TRANSPOSE_SUM_TILES_H

#include "../common/random.h"

enum {
    MAX_ORDER = 1 << 18
};

/*
 * Returns an element of the matrix. It is a multiple of 2^-16 below 1, so that a sum of up to 2^37
 * elements is exact, in any order.
 */
static inline HOST_DEVICE double element_at(uint64_t row, uint64_t column)
{
    return (double)(uint16_t)random_bits(row, column) / 65536;
}

#endif
