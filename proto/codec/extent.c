/*
 * Measures a msgpack value without building it. msgpack-c allocates an array from its declared
 * count, so five hostile bytes could reserve gigabytes; a value that has been measured holds no
 * more elements than bytes.
 */
#include "proto/codec/message.h"

enum counts {
    NOTHING,
    BYTES,
    VALUES,
    PAIRS
};

/* The formats from 0xc0 to 0xdf: a count of `width` bytes, then `fixed` bytes, then the rest. */
/* clang-format off */
static const struct format {
    uint8_t width, fixed, counts;
} formats[32] = {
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

size_t message_extent(struct span input)
{
    const uint8_t *bytes = input.data;
    uint64_t at = 0;
    for (uint64_t awaited = 1; awaited > 0; awaited--) {
        if (!range_fits(at, awaited, input.size))
            return 0;
        uint8_t first = bytes[at++];
        if (first < 0x80 || first >= 0xe0)
            continue;

        if (first < 0x90) {
            awaited += (uint64_t)(first & 0x0f) * 2;
        } else if (first < 0xa0) {
            awaited += first & 0x0f;
        } else if (first < 0xc0) {
            at += first & 0x1f;
        } else {
            struct format format = formats[first - 0xc0];
            if (!range_fits(at, format.width, input.size))
                return 0;
            uint64_t count = 0;
            for (int i = 0; i < format.width; i++)
                count = count << 8 | bytes[at++];
            at += format.fixed + (format.counts == BYTES ? count : 0);
            awaited += format.counts == VALUES ? count : format.counts == PAIRS ? 2 * count : 0;
        }
    }
    return at <= input.size ? at : 0;
}

struct span message_take_batch(struct span *messages)
{
    const size_t batch_size = 64 * KIB;
    struct span batch = *messages;
    if (batch.size <= batch_size)
        span_skip(messages, batch.size);
    else
        while (batch.size - messages->size < batch_size)
            span_skip(messages, message_extent(*messages));
    batch.size -= messages->size;
    return batch;
}
