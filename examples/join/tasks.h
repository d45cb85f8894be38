/* What the CPU and CUDA versions of the tasks share: how they allocate, and the hash table. */
#ifndef JOIN_TASKS_H
#define JOIN_TASKS_H

#include "tables.h"

#include <treadle/task.h>

struct chunk {
    const struct row *rows;
    size_t count;
};

static inline struct chunk input_chunk(treadle_call *call, size_t index)
{
    size_t size = 0;
    const struct row *rows = (const struct row *)treadle_input(call, index, &size);
    struct chunk chunk = {rows, size / sizeof *rows};
    return chunk;
}

/* ---- generate ---- */

struct generation {
    enum side side;
    uint32_t row_count;
    size_t first, count;
    struct row *rows;
};

static inline bool generation_prepare(treadle_call *call, struct generation *work)
{
    work->side = (enum side)treadle_arg_int(call, "side", LEFT);
    work->row_count = (uint32_t)treadle_arg_int(call, "rows", 0);
    work->first = (size_t)treadle_arg_int(call, "first", 0);
    work->count = (size_t)treadle_arg_int(call, "count", 0);
    work->rows = (struct row *)treadle_output(call, 0, work->count * sizeof *work->rows);
    return work->rows != NULL;
}

/* ---- split ---- */

struct pieces {
    struct row *rows[MAX_CHUNKS];
};

/* 0 if there are too many, which fails the task. */
static inline uint32_t count_owners(treadle_call *call)
{
    if (treadle_output_count(call) <= MAX_CHUNKS)
        return (uint32_t)treadle_output_count(call);
    treadle_fail(call, "there may be at most %d chunks", MAX_CHUNKS);
    return 0;
}

static inline bool allocate_pieces(treadle_call *call, const uint32_t *counts,
                                   struct pieces *pieces)
{
    for (size_t i = 0; i < treadle_output_count(call); i++) {
        pieces->rows[i] = (struct row *)treadle_output(call, i, counts[i] * sizeof(struct row));
        if (!pieces->rows[i])
            return false;
    }
    return true;
}

/* ---- join ---- */

enum {
    NO_KEY = -1 /* all ones, so that memset() empties the slots */
};

/* The left rows go into a hash table with linear probing, which is never more than half full. */
struct join {
    size_t piece_count; /* of each side */
    struct row *slots;  /* not yet emptied */
    uint32_t slot_count;
    struct match *matches; /* the output, sized for the worst case */
};

static inline bool join_prepare(treadle_call *call, struct join *work)
{
    size_t counts[SIDE_COUNT] = {0};
    work->piece_count = treadle_input_count(call) / SIDE_COUNT;
    for (size_t i = 0; i < SIDE_COUNT * work->piece_count; i++)
        counts[i / work->piece_count] += input_chunk(call, i).count;
    work->slot_count = (uint32_t)(2 * counts[LEFT] + 1);
    work->slots = (struct row *)treadle_scratch(call, work->slot_count * sizeof *work->slots);
    if (!work->slots)
        return false;
    work->matches = (struct match *)treadle_output(call, 0, counts[RIGHT] * sizeof *work->matches);
    return work->matches != NULL;
}

static inline HOST_DEVICE struct row *first_slot(const struct join *work, int64_t key)
{
    return &work->slots[random_below(4, (uint64_t)key, work->slot_count)];
}

static inline HOST_DEVICE struct row *next_slot(const struct join *work, struct row *slot)
{
    return slot + 1 < work->slots + work->slot_count ? slot + 1 : work->slots;
}

/* The slot that has this key, or else the empty one where it would go. */
static inline HOST_DEVICE struct row *find_slot(const struct join *work, int64_t key)
{
    struct row *slot = first_slot(work, key);
    while (slot->key != key && slot->key != NO_KEY)
        slot = next_slot(work, slot);
    return slot;
}

#endif
