/*
 * Counter-based random numbers. A number depends only on its key and its counter, so CPUs and GPUs
 * draw the same numbers, in whatever order they work. A key selects a series of numbers, and the
 * counter is a position in that series.
 */
#ifndef COMMON_RANDOM_H
#define COMMON_RANDOM_H

#include <stdint.h>

/* Marks a function that both C code and CUDA kernels may call. */
#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__
#else
#define HOST_DEVICE
#endif

/* SplitMix64's finaliser: every bit of the result depends on every bit of x. */
static inline HOST_DEVICE uint64_t scramble(uint64_t x)
{
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
}

static inline HOST_DEVICE uint64_t random_bits(uint64_t key, uint64_t counter)
{
    return scramble(scramble(key) + (counter + 1) * 0x9e3779b97f4a7c15);
}

/* Returns a number from 0 to `bound` - 1. */
static inline HOST_DEVICE uint32_t random_below(uint64_t key, uint64_t counter, uint32_t bound)
{
    return (uint32_t)(((random_bits(key, counter) >> 32) * bound) >> 32);
}

#endif
