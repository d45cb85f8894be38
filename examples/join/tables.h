/*
 * Two tables of equally many rows. A chunk of one is an array of rows. The tasks are:
 *
 *   generate   makes the `count` rows from number `first` on, of the table on that `side`, which
 *              has `rows` in all
 *   split      deals its input's rows to its outputs, by the owners of their keys
 *   join       joins the left rows, in the first half of its inputs, with the right in the second
 */
#ifndef JOIN_TABLES_H
#define JOIN_TABLES_H

#include "../common/random.h"

#include <stdbool.h>

enum side {
    LEFT,
    RIGHT,
    SIDE_COUNT
};

enum {
    MAX_CHUNKS = 128,
    MAX_ROWS = 1 << 30,
    MATCHING_PERCENT = 30
};

/* Keys are not negative. A payload is its row's number. */
struct row {
    int64_t key, payload;
};

struct match {
    int64_t key, payloads[SIDE_COUNT];
};

/* No two numbers have the same key. */
static inline HOST_DEVICE int64_t key_number(uint64_t number)
{
    return (int64_t)(number * 0x9e3779b97f4a7c15 & INT64_MAX);
}

/* The left row whose key this right row has, or a number past the last. */
static inline HOST_DEVICE uint64_t partner_of(uint64_t number, uint32_t row_count)
{
    bool has_partner = random_below(1, number, 100) < MATCHING_PERCENT;
    return has_partner ? random_below(2, number, row_count) : row_count + number;
}

static inline HOST_DEVICE struct row row_at(enum side side, uint64_t number, uint32_t row_count)
{
    struct row row = {key_number(side == LEFT ? number : partner_of(number, row_count)),
                      (int64_t)number};
    return row;
}

static inline HOST_DEVICE uint32_t owner_of(int64_t key, uint32_t owner_count)
{
    return random_below(3, (uint64_t)key, owner_count);
}

#endif
