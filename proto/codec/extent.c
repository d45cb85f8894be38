/*
 * Measures a msgpack value by walking over it, with a count of the values that are still to come.
 *
 * msgpack-c allocates an array from the count that the input declares, so five hostile bytes could
 * reserve gigabytes. A value that has been measured is known to hold no more elements than bytes.
 */
#include "proto/codec/extent.h"

#define BATCH_SIZE (64 * KIB)

/* The first byte of a value selects its format. Each of these starts a range of such bytes. */
enum {
    FIXMAP = 0x80, /* below this are the small positive integers */
    FIXARRAY = 0x90,
    FIXSTR = 0xa0,
    LONG_FORMATS = 0xc0,
    NEGATIVE_FIXINT = 0xe0,
};

/* What the count of a long format counts. */
enum count_unit {
    NOTHING,
    BYTES,
    VALUES,
    PAIRS
};

/* A long format has a big-endian count, then some bytes of fixed size, and then what is counted. */
struct format {
    uint8_t count_size, fixed_size, unit;
};

/* Indexed by the first byte less LONG_FORMATS. Nil and the booleans are all zeros. */
/* clang-format off */
static const struct format formats[NEGATIVE_FIXINT - LONG_FORMATS] = {
    [0x04] = {1, 0, BYTES},   {2, 0, BYTES},    {4, 0, BYTES},                    /* bin */
    [0x07] = {1, 1, BYTES},   {2, 1, BYTES},    {4, 1, BYTES},                    /* ext */
    [0x0a] = {0, 4, NOTHING}, {0, 8, NOTHING},                                    /* float */
    [0x0c] = {0, 1, NOTHING}, {0, 2, NOTHING},  {0, 4, NOTHING}, {0, 8, NOTHING}, /* uint */
    [0x10] = {0, 1, NOTHING}, {0, 2, NOTHING},  {0, 4, NOTHING}, {0, 8, NOTHING}, /* int */
    [0x14] = {0, 2, NOTHING}, {0, 3, NOTHING},  {0, 5, NOTHING}, {0, 9, NOTHING}, /* fixext */
    [0x18] = {0, 17, NOTHING},                                                    /* fixext */
    [0x19] = {1, 0, BYTES},   {2, 0, BYTES},    {4, 0, BYTES},                    /* str */
    [0x1c] = {2, 0, VALUES},  {4, 0, VALUES},                                     /* array */
    [0x1e] = {2, 0, PAIRS},   {4, 0, PAIRS},                                      /* map */
};
/* clang-format on */

static uint64_t read_big_endian(const uint8_t *bytes, size_t size)
{
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | bytes[i];
    return number;
}

size_t message_extent(struct span input)
{
    const uint8_t *bytes = input.data;
    uint64_t at = 0;
    for (uint64_t pending = 1; pending > 0; pending--) {
        /* Each value that is still to come takes at least one byte. */
        if (!range_fits(at, pending, input.size))
            return 0;
        uint8_t first = bytes[at++];
        if (first < FIXMAP || first >= NEGATIVE_FIXINT)
            continue;

        if (first < FIXARRAY) {
            pending += 2 * (uint64_t)(first - FIXMAP);
        } else if (first < FIXSTR) {
            pending += first - FIXARRAY;
        } else if (first < LONG_FORMATS) {
            at += first - FIXSTR;
        } else {
            struct format format = formats[first - LONG_FORMATS];
            if (!range_fits(at, format.count_size, input.size))
                return 0;
            uint64_t count = read_big_endian(bytes + at, format.count_size);
            at += format.count_size + format.fixed_size;
            if (format.unit == BYTES)
                at += count;
            else if (format.unit == VALUES)
                pending += count;
            else if (format.unit == PAIRS)
                pending += 2 * count;
        }
    }
    return at <= input.size ? at : 0;
}

struct span message_take_batch(struct span *messages)
{
    struct span batch = *messages;
    if (batch.size <= BATCH_SIZE) {
        span_skip(messages, batch.size);
        return batch;
    }
    batch.size = 0;
    while (batch.size < BATCH_SIZE) {
        size_t size = message_extent(*messages);
        span_skip(messages, size);
        batch.size += size;
    }
    return batch;
}
