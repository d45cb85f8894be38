/* Which of a worker's attempts are running now. */
#pragma once

#include "common/base/vec.h"

struct worker;

struct running_attempt {
    const struct attempt *attempt;
    uint64_t since;
};

typedef VEC(struct running_attempt) running_list;

/*
 * The result is an inference, and is valid until the worker's attempts next change. The caller
 * frees it.
 */
running_list running_on(const struct worker *worker);
