/* Checks the product on the client. */
#ifndef MATMUL_CHECK_H
#define MATMUL_CHECK_H

#include <treadle/treadle.h>

/*
 * Fetches the blocks of C, and exits unless C is the product of A and B. `c` holds `grid` rows of
 * `grid` blocks, and a block has `edge` elements along each side.
 */
void check_product(treadle_client *client, treadle_future *const *c, size_t grid, size_t edge);

#endif
