/*
 * The table uses open addressing with linear probing, and its capacity is a power of two. Removal
 * shifts later entries back, so there are no tombstones.
 */
#include "common/base/map.h"

#include <stdlib.h>

enum {
    MIN_CAPACITY = 16,
    MAX_SPARSE_CAPACITY = 4096, /* a larger table shrinks when it is nearly empty */
};

struct map_slot {
    uint64_t key;
    void *value; /* NULL in a free slot */
};

/*
 * Returns the index at which the search for `key` starts. This is Fibonacci hashing, which spreads
 * consecutive keys best, and most keys are consecutive ids.
 */
static size_t home_index(const struct map *map, uint64_t key)
{
    return (key * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - __builtin_ctzll(map->capacity));
}

/* Returns the slot that holds `key`, or else the free slot where `key` belongs. */
static struct map_slot *find_slot(const struct map *map, uint64_t key)
{
    size_t i = home_index(map, key);
    while (map->slots[i].value && map->slots[i].key != key)
        i = (i + 1) & (map->capacity - 1);
    return &map->slots[i];
}

static bool resize(struct map *map, size_t capacity)
{
    struct map resized = {
        .slots = calloc(capacity, sizeof *map->slots),
        .count = map->count,
        .capacity = capacity,
    };
    if (!resized.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value)
            *find_slot(&resized, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = resized;
    return true;
}

void *map_get(const struct map *map, uint64_t key)
{
    return map->count ? find_slot(map, key)->value : NULL;
}

bool map_put(struct map *map, uint64_t key, void *value)
{
    bool is_crowded = map->count >= map->capacity / 4 * 3;
    if (is_crowded && !resize(map, max_u64(MIN_CAPACITY, map->capacity * 2)))
        return false;
    struct map_slot *slot = find_slot(map, key);
    if (!slot->value)
        map->count++;
    *slot = (struct map_slot){key, value};
    return true;
}

/* Frees the slot at `hole`, and moves back each later entry that a search would no longer reach. */
static void clear_slot(struct map *map, size_t hole)
{
    size_t mask = map->capacity - 1;
    for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
        size_t distance_from_home = (i - home_index(map, map->slots[i].key)) & mask;
        size_t distance_from_hole = (i - hole) & mask;
        if (distance_from_home >= distance_from_hole) {
            map->slots[hole] = map->slots[i];
            hole = i;
        }
    }
    map->slots[hole].value = NULL;
}

void *map_remove(struct map *map, uint64_t key)
{
    if (map->count == 0)
        return NULL;
    struct map_slot *slot = find_slot(map, key);
    void *value = slot->value;
    if (!value)
        return NULL;
    clear_slot(map, (size_t)(slot - map->slots));
    map->count--;

    /* If there is no memory for the smaller table, the map just stays large. */
    if (map->capacity > MAX_SPARSE_CAPACITY && map->count < map->capacity / 16)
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
    /*
     * If the slots were emptied in order, the remaining keys would all lie at one end, and would
     * collide once the table shrinks. An odd stride reaches every slot, and thins them out evenly.
     */
    size_t stride = home_index(map, 1) | 1;
    while (!map->slots[*cursor % map->capacity].value)
        *cursor += stride;
    return map->slots[*cursor % map->capacity].value;
}
