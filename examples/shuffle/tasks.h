/*
 * The code that allocates the tasks' outputs, which their CPU and CUDA versions share. It is
 * compiled as both C and C++.
 */
#ifndef SHUFFLE_TASKS_H
#define SHUFFLE_TASKS_H

#include "keys.h"

#include <stdbool.h>
#include <treadle/task.h>

/*
 * The state of one call of `split`, which goes over its keys twice. The first pass counts each
 * owner's keys. The second pass fills the pieces, and uses the counts as cursors. The CUDA version
 * copies this struct to and from the GPU.
 */
struct deal {
    unsigned long long counts[MAX_PARTITIONS]; /* the type that CUDA's atomicAdd() takes */
    uint64_t *pieces[MAX_PARTITIONS];
};

/* Returns the number of outputs. If there are too many, it fails the task and returns 0. */
static inline uint32_t count_owners(treadle_call *call)
{
    if (treadle_output_count(call) <= MAX_PARTITIONS)
        return (uint32_t)treadle_output_count(call);
    treadle_fail(call, "there may be at most %d partitions", MAX_PARTITIONS);
    return 0;
}

/* Allocates each owner's output to fit its count, and resets the counts for the second pass. */
static inline bool allocate_pieces(treadle_call *call, struct deal *deal)
{
    for (size_t i = 0; i < treadle_output_count(call); i++) {
        deal->pieces[i] = (uint64_t *)treadle_output(call, i, deal->counts[i] * sizeof(uint64_t));
        deal->counts[i] = 0;
        if (!deal->pieces[i])
            return false;
    }
    return true;
}

/*
 * Allocates the output of `join`, which is as large as all its inputs. Returns NULL if that fails.
 */
static inline char *allocate_joined(treadle_call *call)
{
    size_t total = 0;
    for (size_t i = 0; i < treadle_input_count(call); i++) {
        size_t size;
        if (!treadle_input(call, i, &size))
            return NULL;
        total += size;
    }
    return (char *)treadle_output(call, 0, total);
}

#endif
