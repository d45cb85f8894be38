#include "common/base/vec.h"

bool vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    void *array;
    memcpy(&array, items, sizeof array);
    size_t grown = max_u64(wanted, *capacity * 2);
    array = reallocarray(array, grown, item_size);
    if (!array)
        return false;
    memcpy(items, &array, sizeof array);
    *capacity = grown;
    return true;
}
