/* msgpack-c's packer, appending to a byte string. */
#pragma once

#include "common/base/bytes.h"

#include <msgpack.h>

struct packer {
    msgpack_packer base;
    struct bytes *out;
    size_t start;
    bool out_of_memory;
};

static inline int packer_write(void *context, const char *data, size_t size)
{
    struct packer *packer = context;
    packer->out_of_memory |= !bytes_append(packer->out, data, size);
    return 0;
}

/* Returns what the msgpack_pack_* calls take. Their results need no checking. */
static inline msgpack_packer *packer_begin(struct packer *packer, struct bytes *out)
{
    *packer = (struct packer){{packer, packer_write}, out, out->size, false};
    return &packer->base;
}

/* False, with nothing appended, if memory ran out. */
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
