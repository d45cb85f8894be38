/*
 * A digest's first 8 bytes are as good a hash as any. Two digests that share them are rare, but can
 * be found on purpose, so each key leads to a chain.
 */
#include "common/base/digest_map.h"

#include <stdlib.h>

struct entry {
    uint8_t digest[DIGEST_SIZE];
    void *value;
    struct entry *next;
};

static uint64_t key_of(const uint8_t digest[DIGEST_SIZE])
{
    uint64_t key;
    memcpy(&key, digest, sizeof key);
    return key;
}

static struct entry *find_in_chain(struct entry *entry, const uint8_t digest[DIGEST_SIZE])
{
    while (entry && memcmp(entry->digest, digest, DIGEST_SIZE) != 0)
        entry = entry->next;
    return entry;
}

void *digest_map_get(const struct digest_map *map, const uint8_t digest[DIGEST_SIZE])
{
    const struct entry *entry = find_in_chain(map_get(&map->chains, key_of(digest)), digest);
    return entry ? entry->value : NULL;
}

bool digest_map_add(struct digest_map *map, const uint8_t digest[DIGEST_SIZE], void *value)
{
    struct entry *entry = malloc(sizeof *entry);
    if (!entry)
        return false;
    *entry = (struct entry){.value = value, .next = map_get(&map->chains, key_of(digest))};
    memcpy(entry->digest, digest, DIGEST_SIZE);
    if (!map_put(&map->chains, key_of(digest), entry)) {
        free(entry);
        return false;
    }
    map->count++;
    return true;
}

/* The first entry of a chain stays where it is, because replacing a map's value may allocate. */
void digest_map_remove(struct digest_map *map, const uint8_t digest[DIGEST_SIZE])
{
    struct entry *first = map_get(&map->chains, key_of(digest));
    struct entry *entry = find_in_chain(first, digest);
    if (!entry)
        return;
    map->count--;

    struct entry *second = first->next;
    if (!second) {
        free(map_remove(&map->chains, key_of(digest)));
        return;
    }
    /* The first entry's contents replace those that go, and the second's replace the first's. */
    memmove(entry->digest, first->digest, DIGEST_SIZE);
    entry->value = first->value;
    *first = *second;
    free(second);
}

void digest_map_free(struct digest_map *map)
{
    map_each(entry, &map->chains, struct entry) {
        while (entry) {
            struct entry *next = entry->next;
            free(entry);
            entry = next;
        }
    }
    map_free(&map->chains);
    map->count = 0;
}
