#ifndef MATMUL_CHECK_H
#define MATMUL_CHECK_H

#include <treadle/treadle.h>

/* Fetches C's `grid` by `grid` blocks, and exits unless they are A B. */
void check_product(treadle_client *client, treadle_future *const *c, size_t grid, size_t edge);

#endif
