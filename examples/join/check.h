/* Checks the join's results on the client. */
#ifndef JOIN_CHECK_H
#define JOIN_CHECK_H

#include <treadle/treadle.h>

/*
 * Fetches the results of joining two tables of `row_count` rows, and exits unless they hold every
 * match exactly once. Returns the number of matches.
 */
size_t check_join(treadle_client *client, treadle_future *const *results, size_t result_count,
                  uint32_t row_count);

#endif
