/* Growable arrays. A zeroed one is empty. The macros evaluate `vec` more than once. */
#pragma once

#include "common/base/base.h"

#include <stdlib.h>

#define VEC(type)                \
    struct {                     \
        __typeof__(type) *items; \
        size_t count, capacity;  \
    }

/* Reallocates the array that `items` points at to hold `wanted`. On failure nothing changes. */
MUST_USE bool vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);

/* These two are false if memory runs out. */
#define vec_reserve(vec, wanted)    \
    ((wanted) <= (vec)->capacity || \
     vec_grow(&(vec)->items, &(vec)->capacity, wanted, sizeof(__typeof__(*(vec)->items))))
#define vec_push(vec, ...) \
    (vec_reserve(vec, (vec)->count + 1) && ((vec)->items[(vec)->count++] = (__VA_ARGS__), true))

#define vec_free(vec) (free((vec)->items), memset(vec, 0, sizeof *(vec)))

/* Declares `item`, a pointer to each element in turn. The body must not add any. */
/* NOLINTBEGIN(bugprone-macro-parentheses): this is a declaration */
#define vec_each(item, vec)                              \
    for (__typeof__(*(vec)->items) *item = (vec)->items; \
         item && item < (vec)->items + (vec)->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */
