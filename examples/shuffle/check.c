/*
 * The check compares the count and a checksum of the keys with those of the keys that were
 * generated. The checksum is a sum of hashes, so the order of the keys does not matter.
 */
#include "check.h"

#include "../common/must.h"
#include "keys.h"

#include <inttypes.h>

void check_shuffle(treadle_client *client, treadle_future *const *partitions,
                   uint32_t partition_count, uint64_t key_count)
{
    uint64_t *keys = NULL, found = 0, checksum = 0;
    for (uint32_t owner = 0; owner < partition_count; owner++) {
        treadle_info info = TREADLE_INFO();
        must(treadle_describe(client, partitions[owner], &info, TREADLE_FOREVER));
        size_t count = info.size / sizeof *keys;
        keys = must_resize(keys, count, sizeof *keys);
        must(treadle_get(client, partitions[owner], keys, count * sizeof *keys, TREADLE_FOREVER));
        for (size_t i = 0; i < count; i++) {
            if (owner_of(keys[i], partition_count) != owner)
                errx(EXIT_FAILURE, "partition %" PRIu32 " has a key of another", owner);
            checksum += scramble(keys[i]);
        }
        found += count;
    }
    free(keys);

    if (found != key_count)
        errx(EXIT_FAILURE, "there are %" PRIu64 " keys, not %" PRIu64, found, key_count);
    for (uint64_t i = 0; i < key_count; i++)
        checksum -= scramble(key_number(i));
    if (checksum != 0)
        errx(EXIT_FAILURE, "the keys are not those that were generated");
}
