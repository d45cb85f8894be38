/* Checks the shuffle's results on the client. */
#ifndef SHUFFLE_CHECK_H
#define SHUFFLE_CHECK_H

#include <treadle/treadle.h>

/*
 * Fetches the partitions, and exits unless they hold exactly the first `key_count` keys, with every
 * key in its owner's partition.
 */
void check_shuffle(treadle_client *client, treadle_future *const *partitions,
                   uint32_t partition_count, uint64_t key_count);

#endif
