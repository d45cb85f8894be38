/*
 * The tables that the client and the plugin agree on. The left and the right table have the same
 * number of rows, and a chunk of a table is an array of `struct row`. The task functions are:
 *
 *   generate   makes `count` rows, starting at row `first`, of the table on the given `side`;
 *              `rows` is the length of the whole table
 *   split      copies each row of its input to the output of the owner of the row's key
 *   join       makes an array of `struct match`; the first half of its inputs hold left rows,
 *              and the second half hold right rows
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

/* Each use of random numbers draws from a series of its own. */
enum {
    SERIES_HAS_PARTNER = 1,
    SERIES_PARTNER,
    SERIES_OWNER,
    SERIES_SLOT
};

/* Keys are not negative. A payload is its row's number. */
struct row {
    int64_t key, payload;
};

struct match {
    int64_t key, payloads[SIDE_COUNT];
};

/* Returns the key of the left row with this number. No two numbers have the same key. */
static inline HOST_DEVICE int64_t key_number(uint64_t number)
{
    return (int64_t)(number * 0x9e3779b97f4a7c15 & INT64_MAX);
}

/*
 * Returns the number of the left row that matches the right row `number`. If no row matches, the
 * result is `row_count` or more.
 */
static inline HOST_DEVICE uint64_t partner_of(uint64_t number, uint32_t row_count)
{
    bool has_partner = random_below(SERIES_HAS_PARTNER, number, 100) < MATCHING_PERCENT;
    return has_partner ? random_below(SERIES_PARTNER, number, row_count) : row_count + number;
}

static inline HOST_DEVICE struct row row_at(enum side side, uint64_t number, uint32_t row_count)
{
    uint64_t left_number = side == LEFT ? number : partner_of(number, row_count);
    struct row row = {key_number(left_number), (int64_t)number};
    return row;
}

/* Returns the index of the worker that joins the rows with this key. */
static inline HOST_DEVICE uint32_t owner_of(int64_t key, uint32_t owner_count)
{
    return random_below(SERIES_OWNER, (uint64_t)key, owner_count);
}

#endif
