/*
 * A map from ids to pointers, for millions of ids that are mostly consecutive. It stores 64
 * neighbouring ids in one page, and hashes only the pages. So it touches less memory than a plain
 * `struct map`, and the pause when it grows is a sixty-fourth as long.
 *
 * The map does not own the values, and a zeroed map is empty.
 */
#pragma once

#include "common/base/map.h"

enum {
    ID_PAGE_SIZE = 64
};

/* This struct is in the header only for the sake of id_map_each(). */
struct id_page {
    uint64_t used; /* bit i is set if values[i] is not NULL */
    void *values[ID_PAGE_SIZE];
};

struct id_map {
    struct map pages; /* from id / ID_PAGE_SIZE to struct id_page; no page is empty */
    size_t count;     /* of values */
};

/* Each of these functions has the contract of its counterpart in map.h. */
void *id_map_get(const struct id_map *map, uint64_t id);
MUST_USE bool id_map_put(struct id_map *map, uint64_t id, void *value);
void *id_map_remove(struct id_map *map, uint64_t id);
void id_map_free(struct id_map *map);
void *id_map_any(const struct id_map *map, size_t *cursor);

/*
 * Loops over the values in no particular order, declaring `type *item`. The body must not change
 * the map, and `break` acts as `continue`.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): this is a declaration */
#define id_map_each(item, map, type)                                \
    map_each(item##_page, &(map)->pages, struct id_page)            \
        for (uint64_t item##_left = item##_page->used; item##_left; \
             item##_left &= item##_left - 1)                        \
            for (type *item = item##_page->values[__builtin_ctzll(item##_left)]; item; item = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */
