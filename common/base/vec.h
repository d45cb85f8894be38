/*
 * Growable arrays of any type: `VEC(int) numbers = {0};` declares an empty one. Growing an array
 * may move its items. The macros take a pointer to the array, and evaluate it more than once.
 */
#pragma once

#include "common/base/base.h"

#include <stdlib.h>

#define VEC(type)                \
    struct {                     \
        __typeof__(type) *items; \
        size_t count, capacity;  \
    }

/*
 * Reallocates an array to hold at least `wanted` items. `items_pointer` is the address of the
 * pointer to the array. Returns false, and changes nothing, if memory runs out.
 */
MUST_USE bool vec_grow(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size);

/* Makes room for `wanted` items in all. Evaluates to false if memory runs out. */
#define vec_reserve(vec, wanted)    \
    ((wanted) <= (vec)->capacity || \
     vec_grow(&(vec)->items, &(vec)->capacity, wanted, sizeof(__typeof__(*(vec)->items))))

/* Appends one item. Evaluates to false if memory runs out. */
#define vec_push(vec, ...) \
    (vec_reserve(vec, (vec)->count + 1) && ((vec)->items[(vec)->count++] = (__VA_ARGS__), true))

/* Frees the array, but nothing that its items point to, and leaves it empty. */
#define vec_free(vec) (free((vec)->items), memset(vec, 0, sizeof *(vec)))

/* Loops over the items, declaring `item` as a pointer to each. The body must not add items. */
/* NOLINTBEGIN(bugprone-macro-parentheses): this is a declaration */
#define vec_each(item, vec)                              \
    for (__typeof__(*(vec)->items) *item = (vec)->items; \
         item && item < (vec)->items + (vec)->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */
