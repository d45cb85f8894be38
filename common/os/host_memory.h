/* How much of the machine's RAM this process may use. */
#pragma once

#include "common/base/base.h"

#include <uv.h>

/* Returns the machine's RAM in bytes, or the limit of this process's cgroup if that is lower. */
static inline uint64_t host_memory_total(void)
{
    uint64_t installed = uv_get_total_memory();
    uint64_t limit = uv_get_constrained_memory(); /* 0 if there is none */
    return limit > 0 ? min_u64(installed, limit) : installed;
}
