/* Open addressing with linear probing. Removal shifts entries back, so there are no tombstones. */
#include "common/base/map.h"

#include <stdlib.h>

enum {
    MIN_CAPACITY = 16
};

struct map_slot {
    uint64_t key;
    void *value; /* NULL in a free slot */
};

/* Ids are mostly consecutive, which multiplying by the golden ratio spreads best. */
static size_t home_of(const struct map *map, uint64_t key)
{
    return (key * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - __builtin_ctzll(map->capacity));
}

/* The slot that holds `key`, or the free one where it belongs. */
static struct map_slot *find(const struct map *map, uint64_t key)
{
    size_t i = home_of(map, key);
    while (map->slots[i].value && map->slots[i].key != key)
        i = (i + 1) & (map->capacity - 1);
    return &map->slots[i];
}

static bool resize(struct map *map, size_t capacity)
{
    struct map resized = {calloc(capacity, sizeof *map->slots), map->count, capacity};
    if (!resized.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value)
            *find(&resized, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = resized;
    return true;
}

void *map_get(const struct map *map, uint64_t key)
{
    return map->count ? find(map, key)->value : NULL;
}

bool map_put(struct map *map, uint64_t key, void *value)
{
    if (map->count >= map->capacity / 4 * 3 &&
        !resize(map, max_u64(MIN_CAPACITY, map->capacity * 2)))
        return false;
    struct map_slot *slot = find(map, key);
    map->count += !slot->value;
    *slot = (struct map_slot){key, value};
    return true;
}

void *map_remove(struct map *map, uint64_t key)
{
    struct map_slot *slot = map->count ? find(map, key) : NULL;
    if (!slot || !slot->value)
        return NULL;
    void *value = slot->value;

    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(slot - map->slots);
    for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
        size_t displacement = (i - home_of(map, map->slots[i].key)) & mask;
        if (displacement >= ((i - hole) & mask)) {
            map->slots[hole] = map->slots[i];
            hole = i;
        }
    }
    map->slots[hole].value = NULL;
    map->count--;

    /* Staying large is the only harm if this fails. */
    if (map->capacity > 4096 && map->count < map->capacity / 16)
        (void)resize(map, map->capacity / 4);
    return value;
}

void map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}

void *map_next(const struct map *map, size_t *cursor)
{
    while (*cursor < map->capacity) {
        void *value = map->slots[(*cursor)++].value;
        if (value)
            return value;
    }
    return NULL;
}

void *map_any(const struct map *map, size_t *cursor)
{
    /* In slot order, the keys that are left would all collide once the table shrinks. */
    size_t stride = home_of(map, 1) | 1;
    while (!map->slots[*cursor % map->capacity].value)
        *cursor += stride;
    return map->slots[*cursor % map->capacity].value;
}
