/*
 * The value of an actor's handle: the actor's id, a random number, and then the actor's name. The
 * number keeps a handle that has been stored from matching another cluster's actor with that id.
 */
#pragma once

#include "common/base/bytes.h"

#include <stdint.h>
#include <string.h>

/* The tag in a handle's layout. It follows those of enum python_tag. */
enum {
    HANDLE_TAG = 8
};

struct handle_header {
    uint64_t actor, nonce;
};

enum {
    HANDLE_NAME_LIMIT = 200
};

static inline bool handle_is_well_formed(struct span handle)
{
    size_t header_size = sizeof(struct handle_header);
    return handle.size >= header_size && handle.size <= header_size + HANDLE_NAME_LIMIT;
}

/* These two are for a handle that is well formed. */
static inline uint64_t handle_actor(struct span handle)
{
    struct handle_header header;
    memcpy(&header, handle.data, sizeof header);
    return header.actor;
}

static inline struct span handle_name(struct span handle)
{
    span_skip(&handle, sizeof(struct handle_header));
    return handle;
}
