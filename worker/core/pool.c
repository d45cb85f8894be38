#include "worker/core/pool.h"

#include "common/base/must.h"

/* How many blocks of about the right size to try, before cutting up a larger one. */
enum {
    QUICK_LOOK = 8
};

static size_t class_of(uint64_t size)
{
    return 63 - (size_t)__builtin_clzll(size);
}

void pool_init(struct pool *pool)
{
    for (size_t i = 0; i < COUNT_OF(pool->free_lists); i++)
        list_init(&pool->free_lists[i]);
}

struct block *pool_add_slab(struct pool *pool, uint64_t slab, uint64_t size)
{
    struct block *block = NEW(struct block);
    *block = (struct block){.slab = slab, .size = size};
    list_init(&block->entry);
    pool_free(pool, block);
    return block;
}

bool pool_slab_is_empty(const struct block *first)
{
    return first->is_free && !first->after;
}

void pool_remove_slab(struct block *first)
{
    for (struct block *block = first, *after; block; block = after) {
        after = block->after;
        list_remove(&block->entry);
        free(block);
    }
}

struct block *block_split(struct block *block, uint64_t size)
{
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

static struct block *first_fit(const struct list *blocks, uint64_t size, size_t patience)
{
    list_each(block, blocks, struct block, entry) {
        if (block->size >= size)
            return block;
        if (--patience == 0)
            break;
    }
    return NULL;
}

struct block *pool_alloc(struct pool *pool, uint64_t size)
{
    size = block_size_for(size);
    size_t class = class_of(size);
    struct block *block = first_fit(&pool->free_lists[class], size, QUICK_LOOK);
    for (size_t larger = class + 1; !block && larger < COUNT_OF(pool->free_lists); larger++)
        block = list_first(&pool->free_lists[larger], struct block, entry);
    if (!block)
        block = first_fit(&pool->free_lists[class], size, SIZE_MAX);
    if (!block)
        return NULL;

    list_remove(&block->entry);
    block->is_free = false;
    pool_free(pool, block_split(block, size));
    return block;
}

static void absorb_next(struct block *block)
{
    struct block *next = block->after;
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
    if (block->after && block->after->is_free)
        absorb_next(block);
    if (block->before && block->before->is_free) {
        block = block->before;
        absorb_next(block);
    }
    block->is_free = true;
    list_remove(&block->entry);
    list_push_front(&pool->free_lists[class_of(block->size)], &block->entry);
}
