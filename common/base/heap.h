/* A binary heap of intrusive nodes, least key first. A zeroed heap is empty. */
#pragma once

#include "common/base/vec.h"

/* A zeroed one is in no heap. */
struct heap_node {
    uint32_t position; /* counted from 1 */
};

struct heap_entry {
    uint64_t key, tie;
    struct heap_node *node;
};

struct heap {
    VEC(struct heap_entry) entries;
};

/* Adds a node, or moves one that is in this heap already. False if memory runs out. */
MUST_USE bool heap_set(struct heap *heap, struct heap_node *node, uint64_t key, uint64_t tie);

/* Harmless for a node that is in no heap. An empty heap holds little memory. */
void heap_remove(struct heap *heap, struct heap_node *node);

static inline void heap_free(struct heap *heap)
{
    vec_free(&heap->entries);
}

/* NULL if the heap is empty. */
static inline const struct heap_entry *heap_top(const struct heap *heap)
{
    return heap->entries.count > 0 ? heap->entries.items : NULL;
}

static inline bool heap_precedes(const struct heap_entry *a, const struct heap_entry *b)
{
    return a->key != b->key ? a->key < b->key : a->tie < b->tie;
}

#define heap_first(heap, type, member) \
    (heap_top(heap) ? CONTAINER_OF(heap_top(heap)->node, type, member) : NULL)
