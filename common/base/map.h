/* A hash table from 64-bit ids to pointers that it does not own. A zeroed one is empty. */
#pragma once

#include "common/base/base.h"

struct map {
    struct map_slot *slots;
    size_t count, capacity;
};

/* NULL if absent. */
void *map_get(const struct map *map, uint64_t key);

/* Adds or replaces. `value` must not be NULL. False if memory runs out. */
MUST_USE bool map_put(struct map *map, uint64_t key, void *value);

/* Returns what was there, or NULL. */
void *map_remove(struct map *map, uint64_t key);

void map_free(struct map *map);

/* The next value in no particular order, or NULL. `*cursor` starts at 0. */
void *map_next(const struct map *map, size_t *cursor);

/* Some value of a map that is not empty, for emptying it in linear time. `*cursor` starts at 0. */
void *map_any(const struct map *map, size_t *cursor);

/* Declares `item`. The body must not change the map, and `break` acts as `continue`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): this is a declaration */
#define map_each(item, map, type)                                    \
    for (size_t item##_cursor = 0; item##_cursor < (map)->capacity;) \
        for (type *item = map_next(map, &item##_cursor); item; item = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */
