#include "common/base/id_map.h"

#include <stdlib.h>

void *id_map_get(const struct id_map *map, uint64_t id)
{
    const struct id_page *page = map_get(&map->pages, id / ID_PAGE_SIZE);
    return page ? page->values[id % ID_PAGE_SIZE] : NULL;
}

bool id_map_put(struct id_map *map, uint64_t id, void *value)
{
    struct id_page *page = map_get(&map->pages, id / ID_PAGE_SIZE);
    if (!page &&
        !((page = calloc(1, sizeof *page)) && map_put(&map->pages, id / ID_PAGE_SIZE, page))) {
        free(page);
        return false;
    }
    map->count += !page->values[id % ID_PAGE_SIZE];
    page->used |= (uint64_t)1 << id % ID_PAGE_SIZE;
    page->values[id % ID_PAGE_SIZE] = value;
    return true;
}

void *id_map_remove(struct id_map *map, uint64_t id)
{
    struct id_page *page = map_get(&map->pages, id / ID_PAGE_SIZE);
    void *value = page ? page->values[id % ID_PAGE_SIZE] : NULL;
    if (!value)
        return NULL;
    map->count--;
    page->values[id % ID_PAGE_SIZE] = NULL;
    page->used &= ~((uint64_t)1 << id % ID_PAGE_SIZE);
    if (!page->used)
        free(map_remove(&map->pages, id / ID_PAGE_SIZE));
    return value;
}

void id_map_free(struct id_map *map)
{
    map_each(page, &map->pages, struct id_page)
        free(page);
    map_free(&map->pages);
    map->count = 0;
}

void *id_map_any(const struct id_map *map, size_t *cursor)
{
    const struct id_page *page = map_any(&map->pages, cursor);
    return page->values[__builtin_ctzll(page->used)];
}
