/* What the task functions for tests and benchmarks share with the programs that submit them. */
#pragma once

#include <stdint.h>

#ifdef __CUDACC__
#define ON_EITHER_DEVICE __host__ __device__
#else
#define ON_EITHER_DEVICE
#endif

/* What `fill` writes and `verify` expects. It does not repeat, so a misplaced chunk shows. */
static inline ON_EITHER_DEVICE uint8_t pattern_byte(uint64_t seed, uint64_t index)
{
    uint64_t mixed = (index + (seed << 40)) * 0x9e3779b97f4a7c15;
    return (uint8_t)((mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9 >> 56);
}

/* The first of `size` bytes that is not the pattern's from `offset` on, or `size`. */
static inline uint64_t pattern_mismatch(const void *data, uint64_t size, uint64_t seed,
                                        uint64_t offset)
{
    uint64_t i = 0;
    while (i < size && ((const uint8_t *)data)[i] == pattern_byte(seed, offset + i))
        i++;
    return i;
}

static inline void pattern_write(void *data, uint64_t size, uint64_t seed)
{
    for (uint64_t i = 0; i < size; i++)
        ((uint8_t *)data)[i] = pattern_byte(seed, i);
}

/* The first output of `meet`. */
struct meeting_place {
    int64_t executor;
    uintptr_t stream, state_stream; /* its own, and the one that its per-stream state was made on */
};

/* The output of `whereabouts`. */
struct whereabouts {
    int64_t executor; /* its process id */
    int64_t calls;    /* of this function in that process */
    char worker[72], library_path[256];
};
