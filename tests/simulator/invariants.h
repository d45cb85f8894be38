/* The cores' own books, checked from inside. Each gives the first thing that is wrong, or NULL. */
#pragma once

#include "common/base/base.h"

struct scheduler;
struct worker_core;

const char *scheduler_invariants_check(const struct scheduler *scheduler, bool should_be_empty);
const char *worker_invariants_check(const struct worker_core *core, bool should_be_empty);
uint64_t worker_peak_bytes(const struct worker_core *core);

#define REQUIRE(condition)                         \
    do {                                           \
        if (!(condition))                          \
            return "it is false that " #condition; \
    } while (0)

/* Returns the violation that another check has found, if it has found one. */
#define RETURN_IF_VIOLATED(check)    \
    do {                             \
        const char *found = (check); \
        if (found)                   \
            return found;            \
    } while (0)
