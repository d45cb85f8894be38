/*
 * A table has three columns of int32_t. There is one task:
 *
 *   generate   makes the `count` rows from number `first` on, with an output for each column
 */
#ifndef FETCH_ROWS_H
#define FETCH_ROWS_H

#include "../common/random.h"

enum {
    COLUMN_COUNT = 3
};

static inline HOST_DEVICE int32_t value_at(uint64_t column, uint64_t row)
{
    return (int32_t)(random_bits(column, row) >> 33);
}

#endif
