/* Which of a worker's attempts are running now. */
#pragma once

#include "proto/messages/limits.h"

struct worker;

struct running_attempt {
    const struct attempt *attempt;
    uint64_t since;
};

struct running_attempts {
    size_t count;
    struct running_attempt items[CONCURRENCY_LIMIT];
};

/* The result is an inference, and is valid until the worker's attempts next change. */
struct running_attempts running_on(const struct worker *worker);
