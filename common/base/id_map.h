/*
 * A map for millions of mostly consecutive ids. Neighbours share a page, so it touches little
 * memory, and growing it stalls for a sixty-fourth as long. A zeroed one is empty.
 */
#pragma once

#include "common/base/map.h"

struct id_map {
    struct map pages;
    size_t count;
};

/* All as in map.h. */
void *id_map_get(const struct id_map *map, uint64_t id);
MUST_USE bool id_map_put(struct id_map *map, uint64_t id, void *value);
void *id_map_remove(struct id_map *map, uint64_t id);
void id_map_free(struct id_map *map);
void *id_map_any(const struct id_map *map, size_t *cursor);

enum {
    ID_PAGE_SIZE = 64
};
struct id_page {
    uint64_t used; /* a bit for each value */
    void *values[ID_PAGE_SIZE];
};

/* As map_each. */
/* NOLINTBEGIN(bugprone-macro-parentheses): this is a declaration */
#define id_map_each(item, map, type)                                \
    map_each(item##_page, &(map)->pages, struct id_page)            \
        for (uint64_t item##_left = item##_page->used; item##_left; \
             item##_left &= item##_left - 1)                        \
            for (type *item = item##_page->values[__builtin_ctzll(item##_left)]; item; item = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */
