/* How the CPU and CUDA versions of the tasks allocate their outputs. */
#ifndef SHUFFLE_TASKS_H
#define SHUFFLE_TASKS_H

#include "keys.h"

#include <stdbool.h>
#include <treadle/task.h>

/* The state of a split. In the CUDA version, it is copied to and from the GPU. */
struct deal {
    unsigned long long counts[MAX_PARTITIONS]; /* the type that CUDA's atomicAdd() takes */
    uint64_t *pieces[MAX_PARTITIONS];
};

/* 0 if there are too many, which fails the task. */
static inline uint32_t count_owners(treadle_call *call)
{
    if (treadle_output_count(call) <= MAX_PARTITIONS)
        return (uint32_t)treadle_output_count(call);
    treadle_fail(call, "there may be at most %d partitions", MAX_PARTITIONS);
    return 0;
}

/* Makes a piece for each count, and starts the counts again from 0. */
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
