#include "common/base/heap.h"

static void place(struct heap *heap, size_t at, struct heap_entry entry)
{
    heap->entries.items[at] = entry;
    entry.node->position = (uint32_t)at + 1;
}

/* Fills the hole at `at` with `entry`, moving the hole to where that belongs. */
static void settle(struct heap *heap, size_t at, struct heap_entry entry)
{
    const struct heap_entry *items = heap->entries.items;
    for (; at > 0 && heap_precedes(&entry, &items[(at - 1) / 2]); at = (at - 1) / 2)
        place(heap, at, items[(at - 1) / 2]);
    for (size_t child; (child = 2 * at + 1) < heap->entries.count; at = child) {
        child += child + 1 < heap->entries.count && heap_precedes(&items[child + 1], &items[child]);
        if (!heap_precedes(&items[child], &entry))
            break;
        place(heap, at, items[child]);
    }
    place(heap, at, entry);
}

bool heap_set(struct heap *heap, struct heap_node *node, uint64_t key, uint64_t tie)
{
    struct heap_entry entry = {key, tie, node};
    if (!node->position && !vec_push(&heap->entries, entry))
        return false;
    settle(heap, node->position ? node->position - 1 : heap->entries.count - 1, entry);
    return true;
}

void heap_remove(struct heap *heap, struct heap_node *node)
{
    if (!node->position)
        return;
    struct heap_entry last = heap->entries.items[--heap->entries.count];
    if (last.node != node)
        settle(heap, node->position - 1, last);
    node->position = 0;
    if (heap->entries.count == 0 && heap->entries.capacity > 8192)
        heap_free(heap);
}
