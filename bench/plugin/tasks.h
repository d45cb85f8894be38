/* The types and constants that the benchmarks share with their task functions. */
#pragma once

#include <stdint.h>

enum {
    STENCIL_MODULUS = 1000003 /* the prime that `busy_sum` uses */
};

/* The output of `new_counter`, `step` and `step_in_place`. */
struct counter {
    uint64_t steps;
    uint64_t steps_in_place; /* how many steps wrote the counter where the step before had */
    uint64_t address;        /* where the last step wrote the counter */
};

/* What `bare_loop` does after each kernel launch. */
enum bookkeeping {
    NO_EVENTS,
    RECORD_EVENT,
    POLL_EVENT /* records an event, and polls it until the kernel has ended */
};

/* The output of `bare_loop`. */
struct bare_loop {
    double seconds;
    struct counter counter;
};

/* The output of `spin`: when its kernel ran, in nanoseconds on the GPU's clock. */
struct interval {
    uint64_t start, end;
};
