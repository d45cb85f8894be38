/* The outputs of the task functions. */
#pragma once

#include <stdint.h>

enum {
    STENCIL_MODULUS = 1000003
};

struct counter {
    uint64_t steps;
    uint64_t steps_in_place; /* that found it where the step before had left it */
    uint64_t address;
};

enum bookkeeping {
    NO_EVENTS,
    RECORD_EVENT,
    POLL_EVENT
};

struct bare_loop {
    double seconds;
    struct counter counter;
};

/* In nanoseconds, on the GPU's clock. */
struct interval {
    uint64_t start, end;
};
