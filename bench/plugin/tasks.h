/* The outputs of the CUDA task functions. */
#pragma once

#include <stdint.h>

struct counter {
    uint64_t steps;
    uint64_t steps_in_place; /* that found it where the step before had left it */
    uint64_t address;
};

struct bare_loop {
    double seconds;
    struct counter counter;
};

/* In nanoseconds, on the GPU's clock. */
struct interval {
    uint64_t start, end;
};
