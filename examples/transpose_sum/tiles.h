/*
 * A matrix is a square grid of tiles, and a tile is a square of doubles, row after row. The tasks
 * are:
 *
 *   generate         makes the tile with that `edge` whose first element is at `row` and `column`
 *   add_transposed   of the tiles a and b, with that `edge`, makes the sum of all of a + b^T
 *   total            adds up its inputs, which are single doubles
 */
#ifndef TRANSPOSE_SUM_TILES_H
#define TRANSPOSE_SUM_TILES_H

#include "../common/random.h"

enum {
    MAX_ORDER = 1 << 18
};

/* Multiples of 2^-16 below 1, so that sums of up to 2^37 are exact, in any order. */
static inline HOST_DEVICE double element_at(uint64_t row, uint64_t column)
{
    return (double)(uint16_t)random_bits(row, column) / 65536;
}

#endif
