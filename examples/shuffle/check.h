#ifndef SHUFFLE_CHECK_H
#define SHUFFLE_CHECK_H

#include <treadle/treadle.h>

/* Fetches the partitions, and exits unless they have the first `key_count` keys, each its own. */
void check_shuffle(treadle_client *client, treadle_future *const *partitions,
                   uint32_t partition_count, uint64_t key_count);

#endif
