/*
 * The plugin that tests and benchmarks run, and what they share with it. Its task functions are
 * listed here with their arguments, all of which are optional but for `path`. A number is one
 * int64_t. A function marked * has a CUDA version too, and one marked ** has no CPU version.
 *
 *   nothing            does nothing, and its outputs are empty
 *   receive *          does nothing either, but on a GPU worker its inputs are brought to the GPU
 *   sum                output i is i + `plus` + the sum of those inputs that are numbers
 *   fill *             allocates `scratch` bytes, makes `size` bytes of the pattern `seed`, and
 *                      shrinks them to `keep`; on a GPU it writes them only after `delay_ms`
 *   verify *           fails unless its input is the pattern `seed`, and outputs the input's size
 *   invert *           inverts its input's bits; a second output is 1 if that was done in place
 *   transpose          copies a row-major matrix, and gives the copy the layout of its transpose
 *   format_args        outputs its arguments `int`, `float`, `string` and `bytes` as text
 *   whereabouts        outputs a struct whereabouts
 *   gate               runs until a writer has opened and closed the named pipe `path`
 *   leave_child        forks a child that starts a session and never ends, and outputs its id
 *   keep_child         does the same, but as it creates a state, and so once in each executor
 *   forks              forks a child that also returns from the function; see tasks.c
 *   endless *          allocates `scratch` bytes, creates the file `path`, and never ends
 *   go_wrong           makes the mistake that `how` names, or else fails with `how` as its message
 *   accumulate         multiplies its executor's number by `times`, adds `plus`, and outputs that
 *   count_down         outputs that number and lowers it, or returns TREADLE_END if it is 0
 *   place              outputs 100 times the world size plus the rank, or fails as `failing_rank`
 *   all_reduce **      outputs the sum over the ranks of `plus` and the rank, by NCCL; and then the
 *                      communicator's address. As `failing_rank` it exits, and the others hang.
 *   meet **            waits until `count` such kernels run in its executor; outputs a struct
 *                      meeting_place, and the number of kernels that it saw
 *   cuda_malloc **     allocates and frees `size` bytes outside the pool, or fails with "no luck"
 *   illegal_access **  returns at once, and then its kernel writes to an invalid address
 */
#pragma once

#include <stdint.h>

#ifdef __CUDACC__
#define ON_EITHER_DEVICE __host__ __device__
#else
#define ON_EITHER_DEVICE
#endif

/* Returns one byte of the pattern `seed`. A pattern does not repeat, so a misplaced chunk shows. */
static inline ON_EITHER_DEVICE uint8_t pattern_byte(uint64_t seed, uint64_t index)
{
    uint64_t mixed = (index + (seed << 40)) * 0x9e3779b97f4a7c15;
    return (uint8_t)((mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9 >> 56);
}

/*
 * Compares `size` bytes with the part of the pattern that starts at `offset`. Returns the index of
 * the first byte that differs, or `size` if none does.
 */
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
    int64_t executor;       /* the executor's process id */
    uintptr_t stream;       /* the task's own */
    uintptr_t state_stream; /* the stream on which the task's per-stream state was made */
};

/* The output of `whereabouts`: where the task has run. */
struct whereabouts {
    int64_t executor; /* the executor's process id */
    int64_t calls;    /* how many times that process has run `whereabouts`, including this */
    char worker[72], library_path[256]; /* the worker's name, and LD_LIBRARY_PATH */
};
