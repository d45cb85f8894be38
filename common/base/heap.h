/*
 * A priority queue that yields the smallest key first. An item embeds a `struct heap_node`, through
 * which it can be moved or removed in logarithmic time. The heap does not own its items, and a
 * zeroed heap is empty.
 */
#pragma once

#include "common/base/vec.h"

/* A zeroed node is in no heap. A node must stay at the same address while it is in a heap. */
struct heap_node {
    uint32_t position; /* the index of the node's entry plus 1, or 0 if the node is in no heap */
};

struct heap_entry {
    uint64_t key;
    uint64_t tiebreak; /* orders entries whose keys are equal */
    struct heap_node *node;
};

struct heap {
    VEC(struct heap_entry) entries;
};

/*
 * Adds `node` to the heap, or gives it a new key if it is in this heap already. Returns false if
 * memory runs out.
 */
MUST_USE bool heap_set(struct heap *heap, struct heap_node *node, uint64_t key, uint64_t tiebreak);

/* Does nothing if `node` is in no heap. A large heap frees its memory when it becomes empty. */
void heap_remove(struct heap *heap, struct heap_node *node);

/* Frees the heap's own memory, without resetting the nodes that are still in it. */
static inline void heap_free(struct heap *heap)
{
    vec_free(&heap->entries);
}

/* Returns the smallest entry, valid until the heap next changes, or NULL if the heap is empty. */
static inline const struct heap_entry *heap_top(const struct heap *heap)
{
    return heap->entries.count > 0 ? heap->entries.items : NULL;
}

static inline bool heap_precedes(const struct heap_entry *a, const struct heap_entry *b)
{
    return a->key != b->key ? a->key < b->key : a->tiebreak < b->tiebreak;
}

/* The item of type `type` whose node `member` has the smallest key, or NULL if there is none. */
#define heap_first(heap, type, member) \
    (heap_top(heap) ? CONTAINER_OF(heap_top(heap)->node, type, member) : NULL)
