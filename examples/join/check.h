#ifndef JOIN_CHECK_H
#define JOIN_CHECK_H

#include <treadle/treadle.h>

/* Fetches the results, and exits unless they hold every match once. Returns how many that is. */
size_t check_join(treadle_client *client, treadle_future *const *results, size_t result_count,
                  uint32_t row_count);

#endif
