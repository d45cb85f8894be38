/* A binary heap in an array. The keys lie in the array too, so comparing them touches no item. */
#include "common/base/heap.h"

enum {
    MAX_EMPTY_CAPACITY = 8192 /* an empty heap with room for more entries frees its array */
};

static void store_entry(struct heap *heap, size_t index, struct heap_entry entry)
{
    heap->entries.items[index] = entry;
    entry.node->position = (uint32_t)index + 1;
}

/* Overwrites the entry at `hole` with `entry`, and sifts it up or down to where it belongs. */
static void sift(struct heap *heap, size_t hole, struct heap_entry entry)
{
    const struct heap_entry *entries = heap->entries.items;
    size_t count = heap->entries.count;

    while (hole > 0) {
        size_t parent = (hole - 1) / 2;
        if (!heap_precedes(&entry, &entries[parent]))
            break;
        store_entry(heap, hole, entries[parent]);
        hole = parent;
    }
    while (2 * hole + 1 < count) {
        size_t child = 2 * hole + 1;
        if (child + 1 < count && heap_precedes(&entries[child + 1], &entries[child]))
            child++;
        if (!heap_precedes(&entries[child], &entry))
            break;
        store_entry(heap, hole, entries[child]);
        hole = child;
    }
    store_entry(heap, hole, entry);
}

bool heap_set(struct heap *heap, struct heap_node *node, uint64_t key, uint64_t tiebreak)
{
    struct heap_entry entry = {.key = key, .tiebreak = tiebreak, .node = node};
    if (node->position > 0) {
        sift(heap, node->position - 1, entry);
        return true;
    }
    if (!vec_push(&heap->entries, entry))
        return false;
    sift(heap, heap->entries.count - 1, entry);
    return true;
}

void heap_remove(struct heap *heap, struct heap_node *node)
{
    if (node->position == 0)
        return;
    struct heap_entry last = heap->entries.items[--heap->entries.count];
    if (last.node != node)
        sift(heap, node->position - 1, last);
    node->position = 0;
    if (heap->entries.count == 0 && heap->entries.capacity > MAX_EMPTY_CAPACITY)
        heap_free(heap);
}
