/*
 * Cuts slabs into blocks. The books are kept here, apart from the memory, which may be a GPU's.
 * Every block's offset and size is a multiple of TREADLE_ALIGNMENT; sizes are rounded up to that.
 */
#pragma once

#include "common/base/list.h"

#include <treadle/types.h>

struct block {
    uint64_t slab, offset, size;
    bool is_free;
    struct block *before, *after; /* in its slab */
    struct list entry;            /* in a free list */
};

struct pool {
    struct list free_lists[64]; /* by the logarithm of the size */
};

static inline uint64_t block_size_for(uint64_t size)
{
    return round_up(size, TREADLE_ALIGNMENT);
}

void pool_init(struct pool *pool);

/*
 * Adds a slab, and returns its first block. That record stays first for as long as the slab is in
 * the pool, whoever has it.
 */
struct block *pool_add_slab(struct pool *pool, uint64_t slab, uint64_t size);
bool pool_slab_is_empty(const struct block *first);

/* Forgets the slab, and every block of it. Accepts NULL. */
void pool_remove_slab(struct block *first);

/* NULL if no free block is large enough. `size` is not 0. */
struct block *pool_alloc(struct pool *pool, uint64_t size);

/* Accepts NULL. */
void pool_free(struct pool *pool, struct block *block);

/* Leaves `block` with `size` bytes, not 0. Returns the rest as a block in use, or NULL if none. */
struct block *block_split(struct block *block, uint64_t size);
