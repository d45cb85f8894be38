/*
 * The data that the client and the plugin agree on. A partition is an array of 64-bit keys. The
 * task functions are:
 *
 *   generate   makes `count` keys, starting with the key numbered `first`
 *   split      copies each key of its input to the output of the key's owner
 *   join       concatenates its inputs
 */
#ifndef SHUFFLE_KEYS_H
#define SHUFFLE_KEYS_H

#include "../common/random.h"

enum {
    MAX_PARTITIONS = 1024
};

/* Each use of random numbers draws from a series of its own. */
enum {
    SERIES_KEY = 1,
    SERIES_OWNER
};

/* Returns the key that has this position in the whole input. */
static inline HOST_DEVICE uint64_t key_number(uint64_t number)
{
    return random_bits(SERIES_KEY, number);
}

/* Returns a key's owner: the index of the output partition that the key belongs in. */
static inline HOST_DEVICE uint32_t owner_of(uint64_t key, uint32_t partition_count)
{
    return random_below(SERIES_OWNER, key, partition_count);
}

#endif
