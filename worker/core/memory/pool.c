/*
 * Free blocks are kept in lists by size class, and a freed block merges with its free neighbours at
 * once. An allocation takes the front of a free block.
 */
#include "worker/core/memory/pool.h"

#include "common/base/must.h"

#include <assert.h>

/* How many blocks of the request's own size class to try, before cutting up a larger block. */
enum {
    QUICK_SEARCH_LIMIT = 8
};

/* The logarithm to base 2, rounded down. */
static size_t size_class_of(uint64_t size)
{
    assert(size > 0);
    return 63 - (size_t)__builtin_clzll(size);
}

void pool_init(struct pool *pool)
{
    for (size_t i = 0; i < COUNT_OF(pool->free_lists); i++)
        list_init(&pool->free_lists[i]);
}

/* ---- Slabs ---- */

struct block *pool_add_slab(struct pool *pool, uint64_t slab, uint64_t size)
{
    assert(size % TREADLE_ALIGNMENT == 0);
    struct block *block = NEW(struct block);
    *block = (struct block){.slab = slab, .size = size};
    list_init(&block->entry);
    pool_free(pool, block);
    return block;
}

bool pool_slab_is_empty(const struct block *first)
{
    assert(!first->before);
    return first->is_free && !first->after;
}

void pool_remove_slab(struct block *first)
{
    struct block *block = first;
    while (block) {
        struct block *after = block->after;
        list_remove(&block->entry);
        free(block);
        block = after;
    }
}

/* ---- Allocating ---- */

struct block *block_split(struct block *block, uint64_t size)
{
    assert(!block->is_free && size > 0);
    size = block_size_for(size);
    if (size >= block->size)
        return NULL;
    struct block *rest = NEW(struct block);
    *rest = (struct block){.slab = block->slab,
                           .offset = block->offset + size,
                           .size = block->size - size,
                           .before = block,
                           .after = block->after};
    list_init(&rest->entry);
    if (rest->after)
        rest->after->before = rest;
    block->after = rest;
    block->size = size;
    return rest;
}

/* Looks at no more than `limit` blocks. */
static struct block *first_fit(const struct list *blocks, uint64_t size, size_t limit)
{
    size_t seen = 0;
    list_each(block, blocks, struct block, entry) {
        if (block->size >= size)
            return block;
        if (++seen == limit)
            break;
    }
    return NULL;
}

static struct block *find_free_block(const struct pool *pool, uint64_t size)
{
    size_t size_class = size_class_of(size);
    struct block *block = first_fit(&pool->free_lists[size_class], size, QUICK_SEARCH_LIMIT);
    if (block)
        return block;
    for (size_t larger = size_class + 1; larger < COUNT_OF(pool->free_lists); larger++)
        if (!list_is_empty(&pool->free_lists[larger]))
            return list_first(&pool->free_lists[larger], struct block, entry);
    return first_fit(&pool->free_lists[size_class], size, SIZE_MAX);
}

struct block *pool_alloc(struct pool *pool, uint64_t size)
{
    size = block_size_for(size);
    struct block *block = find_free_block(pool, size);
    if (!block)
        return NULL;
    assert(block->is_free && block->size >= size);
    list_remove(&block->entry);
    block->is_free = false;
    pool_free(pool, block_split(block, size));
    return block;
}

/* ---- Freeing ---- */

static void merge_with_next(struct block *block)
{
    struct block *next = block->after;
    assert(next->slab == block->slab && next->offset == block->offset + block->size);
    block->size += next->size;
    block->after = next->after;
    if (block->after)
        block->after->before = block;
    list_remove(&next->entry);
    free(next);
}

void pool_free(struct pool *pool, struct block *block)
{
    if (!block)
        return;
    assert(!block->is_free && list_is_empty(&block->entry));
    if (block->after && block->after->is_free)
        merge_with_next(block);
    if (block->before && block->before->is_free) {
        block = block->before;
        merge_with_next(block);
    }
    block->is_free = true;
    list_move_front(&pool->free_lists[size_class_of(block->size)], &block->entry);
}
