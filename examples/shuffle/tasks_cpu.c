/* The CPU versions of the task functions that keys.h describes. */
#include "tasks.h"

#include <string.h>

TREADLE_CPU(generate, call)
{
    uint64_t first = (uint64_t)treadle_arg_int(call, "first", 0);
    size_t count = (size_t)treadle_arg_int(call, "count", 0);
    uint64_t *keys = treadle_output(call, 0, count * sizeof *keys);
    if (!keys)
        return TREADLE_FAILED;
    for (size_t i = 0; i < count; i++)
        keys[i] = key_number(first + i);
    return TREADLE_OK;
}

TREADLE_CPU(split, call)
{
    size_t size;
    const uint64_t *keys = treadle_input(call, 0, &size);
    uint32_t owner_count = count_owners(call);
    if (!keys || owner_count == 0)
        return TREADLE_FAILED;

    struct deal deal = {0};
    for (size_t i = 0; i < size / sizeof *keys; i++)
        deal.counts[owner_of(keys[i], owner_count)]++;
    if (!allocate_pieces(call, &deal))
        return TREADLE_FAILED;
    for (size_t i = 0; i < size / sizeof *keys; i++) {
        uint32_t owner = owner_of(keys[i], owner_count);
        deal.pieces[owner][deal.counts[owner]++] = keys[i];
    }
    return TREADLE_OK;
}

TREADLE_CPU(join, call)
{
    char *end = allocate_joined(call);
    if (!end)
        return TREADLE_FAILED;
    for (size_t i = 0; i < treadle_input_count(call); i++) {
        size_t size;
        const void *piece = treadle_input(call, i, &size);
        memcpy(end, piece, size);
        end += size;
    }
    return TREADLE_OK;
}
