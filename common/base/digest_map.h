/*
 * A hash table from SHA-256 digests to pointers. It copies the digests, and does not own the
 * values. A zeroed map is empty.
 */
#pragma once

#include "common/base/map.h"

enum {
    DIGEST_SIZE = 32
};

struct digest_map {
    struct map chains; /* from a digest's first 8 bytes to the entries that begin with them */
    size_t count;      /* of values */
};

/* Returns NULL if the map does not have `digest`. */
void *digest_map_get(const struct digest_map *map, const uint8_t digest[DIGEST_SIZE]);

/* Adds a digest that the map does not have. Returns false if memory runs out. */
MUST_USE bool digest_map_add(struct digest_map *map, const uint8_t digest[DIGEST_SIZE],
                             void *value);

/* Removes a digest that the map has. */
void digest_map_remove(struct digest_map *map, const uint8_t digest[DIGEST_SIZE]);

/* Frees the table but not the values, and leaves the map empty. */
void digest_map_free(struct digest_map *map);
