/* A growable string of bytes. A zeroed one is empty. */
#pragma once

#include "common/base/vec.h"

struct bytes {
    char *data;
    size_t size, capacity;
};

/* Makes room for `extra` bytes past the end. False if memory runs out. */
MUST_USE static inline bool bytes_reserve(struct bytes *bytes, size_t extra)
{
    return extra <= bytes->capacity - bytes->size ||
           vec_grow(&bytes->data, &bytes->capacity, bytes->size + extra, 1);
}

MUST_USE static inline bool bytes_append(struct bytes *bytes, const void *data, size_t size)
{
    if (size == 0)
        return true;
    if (!bytes_reserve(bytes, size))
        return false;
    memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
    return true;
}

static inline struct span bytes_span(const struct bytes *bytes)
{
    return (struct span){bytes->data, bytes->size};
}

static inline void bytes_free(struct bytes *bytes)
{
    free(bytes->data);
    *bytes = (struct bytes){0};
}

/* Removes the first `count` bytes. Once empty, it lets go of the room that a burst took. */
static inline void bytes_consume(struct bytes *bytes, size_t count)
{
    bytes->size -= count;
    if (bytes->size > 0 && count > 0)
        memmove(bytes->data, bytes->data + count, bytes->size);
    else if (bytes->size == 0 && bytes->capacity > MIB)
        bytes_free(bytes);
}

static inline void bytes_clear(struct bytes *bytes)
{
    bytes_consume(bytes, bytes->size);
}
