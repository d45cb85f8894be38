/* A page is allocated when its first value is added, and freed when its last value is removed. */
#include "common/base/id_map.h"

#include <stdlib.h>

static struct id_page *find_page(const struct id_map *map, uint64_t id)
{
    return map_get(&map->pages, id / ID_PAGE_SIZE);
}

/* Returns NULL if memory runs out. */
static struct id_page *add_page(struct id_map *map, uint64_t id)
{
    struct id_page *page = calloc(1, sizeof *page);
    if (!page)
        return NULL;
    if (!map_put(&map->pages, id / ID_PAGE_SIZE, page)) {
        free(page);
        return NULL;
    }
    return page;
}

void *id_map_get(const struct id_map *map, uint64_t id)
{
    const struct id_page *page = find_page(map, id);
    return page ? page->values[id % ID_PAGE_SIZE] : NULL;
}

bool id_map_put(struct id_map *map, uint64_t id, void *value)
{
    struct id_page *page = find_page(map, id);
    if (!page)
        page = add_page(map, id);
    if (!page)
        return false;

    size_t index = id % ID_PAGE_SIZE;
    if (!page->values[index])
        map->count++;
    page->used |= (uint64_t)1 << index;
    page->values[index] = value;
    return true;
}

void *id_map_remove(struct id_map *map, uint64_t id)
{
    struct id_page *page = find_page(map, id);
    size_t index = id % ID_PAGE_SIZE;
    if (!page || !page->values[index])
        return NULL;

    void *value = page->values[index];
    map->count--;
    page->values[index] = NULL;
    page->used &= ~((uint64_t)1 << index);
    if (page->used == 0)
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
