/* An array at least doubles when it grows, so appending takes constant time on average. */
#include "common/base/vec.h"

bool vec_grow(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size)
{
    /* The pointer may be of any type, so reading it as a `void *` would break aliasing rules. */
    void *items;
    memcpy(&items, items_pointer, sizeof items);

    size_t new_capacity = max_u64(wanted, *capacity * 2);
    items = reallocarray(items, new_capacity, item_size);
    if (!items)
        return false;
    memcpy(items_pointer, &items, sizeof items);
    *capacity = new_capacity;
    return true;
}
