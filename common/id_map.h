/*
 * A map for millions of mostly consecutive ids. Neighbours share a page, so it touches little
 * memory, and growing it stalls for a sixty-fourth as long. A zeroed one is empty.
 */
#pragma once

#include "common/map.h"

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

/* Calls `visit` on every value. It must not change the map. */
void id_map_visit(const struct id_map *map, void (*visit)(void *value));
