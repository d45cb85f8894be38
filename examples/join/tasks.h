/*
 * The code that the CPU and CUDA versions of the tasks share: reading arguments, allocating, and
 * the hash table. It is compiled as both C and C++.
 */
#ifndef JOIN_TASKS_H
#define JOIN_TASKS_H

#include "tables.h"

#include <treadle/task.h>

/* An input of a task: a chunk of a table, or a piece of a chunk. */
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

/* The arguments and the output of one call. */
struct generation {
    enum side side;
    uint32_t row_count; /* in the whole table */
    size_t first, count;
    struct row *rows;
};

/* Reads the arguments and allocates the output. Returns false if that fails. */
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

/* The outputs of one call: an array of rows for each owner. */
struct pieces {
    struct row *rows[MAX_CHUNKS];
};

/* Returns the number of outputs. If there are too many, it fails the task and returns 0. */
static inline uint32_t count_owners(treadle_call *call)
{
    if (treadle_output_count(call) <= MAX_CHUNKS)
        return (uint32_t)treadle_output_count(call);
    treadle_fail(call, "there may be at most %d chunks", MAX_CHUNKS);
    return 0;
}

/* Allocates each output, with room for as many rows as `counts` gives it. */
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
    NO_KEY = -1 /* the key of an empty slot; all ones, so that memset() can empty the table */
};

/*
 * The state of one call. The left rows go into a hash table with linear probing, which is never
 * more than half full, and the right rows are then looked up in it.
 */
struct join {
    size_t piece_count; /* how many inputs each table has */
    struct row *slots;  /* the hash table, in scratch memory */
    uint32_t slot_count;
    struct match *matches; /* the output, sized for the worst case */
};

/* Allocates the hash table and the output, or returns false. The caller must empty the table. */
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
    return &work->slots[random_below(SERIES_SLOT, (uint64_t)key, work->slot_count)];
}

static inline HOST_DEVICE struct row *next_slot(const struct join *work, struct row *slot)
{
    return slot + 1 < work->slots + work->slot_count ? slot + 1 : work->slots;
}

/* Returns the slot that has this key, or else the empty slot where the key would go. */
static inline HOST_DEVICE struct row *find_slot(const struct join *work, int64_t key)
{
    struct row *slot = first_slot(work, key);
    while (slot->key != key && slot->key != NO_KEY)
        slot = next_slot(work, slot);
    return slot;
}

#endif
