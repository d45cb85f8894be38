/*
 * The table that the client and the plugin agree on. It has three columns of int32_t. The plugin
 * has one task function:
 *
 *   generate   makes `count` rows, starting at row `first`, with one output for each column
 */
#ifndef FETCH_ROWS_H
#define FETCH_ROWS_H

#include "../common/random.h"

enum {
    COLUMN_COUNT = 3
};

/* Returns one value of the table. Both the tasks and the client's check use this. */
static inline HOST_DEVICE int32_t value_at(uint64_t column, uint64_t row)
{
    return (int32_t)(random_bits(column, row) >> 33);
}

#endif
