/*
 * The ids of functions, tasks, buffers and requests. A client numbers these itself, so that
 * submitting never waits for the scheduler. The top 24 bits of an id are its owner, the id that the
 * scheduler gave the client. The other 40 bits are the local part, which the client counts up.
 */
#pragma once

#include "common/base/base.h"

enum {
    LOCAL_ID_BITS = 40
};

/* Every peer's id is below this. */
#define PEER_ID_LIMIT ((uint64_t)1 << (64 - LOCAL_ID_BITS))

static inline uint64_t id_for(uint64_t owner, uint64_t local_part)
{
    return owner << LOCAL_ID_BITS | local_part;
}

static inline uint64_t owner_of_id(uint64_t id)
{
    return id >> LOCAL_ID_BITS;
}

static inline uint64_t local_part_of_id(uint64_t id)
{
    return id & (((uint64_t)1 << LOCAL_ID_BITS) - 1);
}
