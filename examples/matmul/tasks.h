/* How the CPU and CUDA versions of the tasks begin: they read arguments and allocate. */
#ifndef MATMUL_TASKS_H
#define MATMUL_TASKS_H

#include "matrix.h"

#include <stdbool.h>
#include <treadle/task.h>

/* generate: makes the block of the matrix `seed` whose first element is at `row` and `column`. */
struct generation {
    size_t edge;
    uint64_t seed, row, column;
    float *block;
};

static inline bool generation_prepare(treadle_call *call, struct generation *work)
{
    work->edge = (size_t)treadle_arg_int(call, "edge", 0);
    work->seed = (uint64_t)treadle_arg_int(call, "seed", 0);
    work->row = (uint64_t)treadle_arg_int(call, "row", 0);
    work->column = (uint64_t)treadle_arg_int(call, "column", 0);
    work->block = (float *)treadle_output(call, 0, work->edge * work->edge * sizeof(float));
    return work->block != NULL;
}

/* multiply: of the inputs a and b makes a b, or, given a third, c + a b in the place of c. */
struct product {
    size_t edge;
    const float *a, *b;
    float *c;
    bool is_first; /* c is uninitialised */
};

static inline bool product_prepare(treadle_call *call, struct product *work)
{
    size_t size;
    work->edge = (size_t)treadle_arg_int(call, "edge", 0);
    work->is_first = treadle_input_count(call) == 2;
    work->a = (const float *)treadle_input(call, 0, &size);
    work->b = (const float *)treadle_input(call, 1, NULL);
    if (!work->a || !work->b)
        return false;
    work->c = (float *)(work->is_first ? treadle_output(call, 0, size)
                                       : treadle_take_input(call, 0, 2, NULL));
    return work->c != NULL;
}

#endif
