/*
 * Makes msgpack-c's packer append to a struct bytes. It remembers a failure to allocate, so the
 * caller checks once, at packer_end(), and not after each value.
 */
#pragma once

#include "common/base/bytes.h"

#include <msgpack.h>

struct packer {
    msgpack_packer base;
    struct bytes *out;
    size_t start; /* the size of `out` at packer_begin() */
    bool out_of_memory;
};

/* Appends bytes that are msgpack already. `context` is the struct packer. Always returns 0. */
static inline int packer_write(void *context, const char *data, size_t size)
{
    struct packer *packer = context;
    struct bytes *out = packer->out;
    /* Most writes are of one byte, for which a call of memcpy() would be most of the cost. */
    if (size == 1 && out->size < out->capacity)
        out->data[out->size++] = *data;
    else if (!bytes_append(out, data, size))
        packer->out_of_memory = true;
    return 0;
}

/* Returns the object to pass to the msgpack_pack_* functions, whose results need no checking. */
static inline msgpack_packer *packer_begin(struct packer *packer, struct bytes *out)
{
    *packer = (struct packer){
        .base = {.data = packer, .callback = packer_write}, .out = out, .start = out->size};
    return &packer->base;
}

/* Returns false if memory ran out, and then removes all that was appended since packer_begin(). */
MUST_USE static inline bool packer_end(struct packer *packer)
{
    if (packer->out_of_memory)
        packer->out->size = packer->start;
    return !packer->out_of_memory;
}

static inline void pack_text(msgpack_packer *pack, const char *text)
{
    msgpack_pack_str_with_body(pack, text, strlen(text));
}
