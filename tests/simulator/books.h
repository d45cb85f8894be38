/* The cores' own books, checked from inside. Each gives the first thing that is wrong, or NULL. */
#pragma once

#include "common/base/base.h"

struct scheduler;
struct worker_core;

const char *scheduler_flaw(const struct scheduler *scheduler, bool should_be_empty);
const char *worker_flaw(const struct worker_core *core, bool should_be_empty);
uint64_t worker_peak_bytes(const struct worker_core *core);

#define INSIST(condition)                          \
    do {                                           \
        if (!(condition))                          \
            return "it is false that " #condition; \
    } while (0)

/* Returns the flaw that another check has found, if it has found one. */
#define PASS_ON(check)               \
    do {                             \
        const char *found = (check); \
        if (found)                   \
            return found;            \
    } while (0)
