/*
 * Makes one 64-bit key of several fields: each call adds a field to `hash`, which starts as 0.
 * Collisions are easy to make on purpose, so use such a key only where they do no harm.
 */
#pragma once

#include "common/base/base.h"

static inline uint64_t hash_number(uint64_t hash, uint64_t number)
{
    hash = ((hash ^ number) + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ (hash >> 32);
}

/* The terminator counts too, so that it matters where one text ends and the next begins. */
static inline uint64_t hash_text(uint64_t hash, const char *text)
{
    do {
        hash = hash_number(hash, (unsigned char)*text);
    } while (*text++);
    return hash;
}
