/*
 * A partition is an array of 64-bit keys. The tasks are:
 *
 *   generate   makes the `count` keys from number `first` on
 *   split      deals its input's keys to its outputs, one for each owner
 *   join       puts its inputs end to end
 */
#ifndef SHUFFLE_KEYS_H
#define SHUFFLE_KEYS_H

#include "../common/random.h"

enum {
    MAX_PARTITIONS = 1024
};

static inline HOST_DEVICE uint64_t key_number(uint64_t number)
{
    return random_bits(1, number);
}

static inline HOST_DEVICE uint32_t owner_of(uint64_t key, uint32_t partition_count)
{
    return random_below(2, key, partition_count);
}

#endif
