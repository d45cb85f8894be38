/* A hash table from 64-bit keys to pointers. It does not own the values. A zeroed map is empty. */
#pragma once

#include "common/base/base.h"

struct map {
    struct map_slot *slots;
    size_t count, capacity;
};

/* Returns NULL if the map does not have `key`. */
void *map_get(const struct map *map, uint64_t key);

/* Adds or replaces the value of `key`. `value` is not NULL. Returns false if memory runs out. */
MUST_USE bool map_put(struct map *map, uint64_t key, void *value);

/* Returns the value that was removed, or NULL if the map did not have `key`. */
void *map_remove(struct map *map, uint64_t key);

/* Frees the table but not the values, and leaves the map empty. */
void map_free(struct map *map);

/*
 * Returns the next value in no particular order, or NULL after the last. Set `*cursor` to 0 before
 * the first call, and do not change the map between calls.
 */
void *map_next(const struct map *map, size_t *cursor);

/*
 * Returns some value of the map, which must not be empty. The map may change between calls, so a
 * caller can empty it in linear time by removing each value that it gets. Set `*cursor` to 0 before
 * the first call.
 */
void *map_any(const struct map *map, size_t *cursor);

/*
 * Loops over the values in no particular order, declaring `type *item`. The body must not change
 * the map, and `break` acts as `continue`.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): this is a declaration */
#define map_each(item, map, type)                                    \
    for (size_t item##_cursor = 0; item##_cursor < (map)->capacity;) \
        for (type *item = map_next(map, &item##_cursor); item; item = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */
