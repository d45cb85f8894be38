/* The CPU versions of the task functions that tables.h describes. */
#include "tasks.h"

#include <string.h>

TREADLE_CPU(generate, call)
{
    struct generation work;
    if (!generation_prepare(call, &work))
        return TREADLE_FAILED;
    for (size_t i = 0; i < work.count; i++)
        work.rows[i] = row_at(work.side, work.first + i, work.row_count);
    return TREADLE_OK;
}

TREADLE_CPU(split, call)
{
    struct chunk chunk = input_chunk(call, 0);
    uint32_t owner_count = count_owners(call), counts[MAX_CHUNKS] = {0};
    if (owner_count == 0)
        return TREADLE_FAILED;
    for (size_t i = 0; i < chunk.count; i++)
        counts[owner_of(chunk.rows[i].key, owner_count)]++;

    /* Each of these pointers advances as its piece is filled. */
    struct pieces ends;
    if (!allocate_pieces(call, counts, &ends))
        return TREADLE_FAILED;
    for (size_t i = 0; i < chunk.count; i++) {
        uint32_t owner = owner_of(chunk.rows[i].key, owner_count);
        *ends.rows[owner]++ = chunk.rows[i];
    }
    return TREADLE_OK;
}

TREADLE_CPU(join, call)
{
    struct join work;
    if (!join_prepare(call, &work))
        return TREADLE_FAILED;
    memset(work.slots, NO_KEY, work.slot_count * sizeof *work.slots);
    for (size_t piece = 0; piece < work.piece_count; piece++) {
        struct chunk left = input_chunk(call, piece);
        for (size_t i = 0; i < left.count; i++)
            *find_slot(&work, left.rows[i].key) = left.rows[i];
    }

    size_t count = 0;
    for (size_t piece = 0; piece < work.piece_count; piece++) {
        struct chunk right = input_chunk(call, work.piece_count + piece);
        for (size_t i = 0; i < right.count; i++) {
            const struct row *left = find_slot(&work, right.rows[i].key);
            if (left->key != NO_KEY)
                work.matches[count++] =
                    (struct match){left->key, {left->payload, right.rows[i].payload}};
        }
    }
    return treadle_shrink(call, 0, count * sizeof *work.matches);
}
