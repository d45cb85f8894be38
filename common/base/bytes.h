/*
 * A growable string of bytes, which owns its memory. A zeroed `struct bytes` is empty. Growing the
 * string may move `data`, and no NUL is added at the end.
 */
#pragma once

#include "common/base/vec.h"

/* A string that has more capacity than this frees its memory when it becomes empty. */
#define BYTES_MAX_EMPTY_CAPACITY MIB

struct bytes {
    char *data;
    size_t size, capacity;
};

/* Makes room for `extra` bytes past the end. Returns false if memory runs out. */
MUST_USE static inline bool bytes_reserve(struct bytes *bytes, size_t extra)
{
    if (extra <= bytes->capacity - bytes->size)
        return true;
    return vec_grow(&bytes->data, &bytes->capacity, bytes->size + extra, 1);
}

/* Returns false, and appends nothing, if memory runs out. */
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

/* The span is valid until the string next changes. */
static inline struct span bytes_span(const struct bytes *bytes)
{
    return (struct span){bytes->data, bytes->size};
}

/* Leaves the string empty, and ready to be used again. */
static inline void bytes_free(struct bytes *bytes)
{
    free(bytes->data);
    *bytes = (struct bytes){0};
}

/* Removes the first `count` bytes, and moves the rest to the front. */
static inline void bytes_consume(struct bytes *bytes, size_t count)
{
    bytes->size -= count;
    if (bytes->size > 0 && count > 0)
        memmove(bytes->data, bytes->data + count, bytes->size);
    else if (bytes->size == 0 && bytes->capacity > BYTES_MAX_EMPTY_CAPACITY)
        bytes_free(bytes);
}

/* Empties the string. It may keep its memory, so the owner must still call bytes_free(). */
static inline void bytes_clear(struct bytes *bytes)
{
    bytes_consume(bytes, bytes->size);
}
