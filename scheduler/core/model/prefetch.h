/* Prefetching for records, which in a large cluster are seldom in the CPU's cache. */
#pragma once

#include "common/base/base.h"

enum {
    CACHE_LINE = 64
};

/* Asks for all the cache lines of a record at once, so that the waits for them overlap. */
static inline void prefetch(const void *record, size_t size)
{
    for (size_t offset = 0; offset < size; offset += CACHE_LINE)
        __builtin_prefetch((const char *)record + offset);
}
