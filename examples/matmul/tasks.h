/*
 * The start of each task function, which its CPU and CUDA versions share. A function named
 * *_prepare reads the call's arguments and inputs, and allocates the output. It returns false if
 * the task cannot go on. This file is compiled as both C and C++.
 */
#ifndef MATMUL_TASKS_H
#define MATMUL_TASKS_H

#include "matrix.h"

#include <stdbool.h>
#include <treadle/task.h>

/*
 * One call of `generate`, which makes a block of the matrix `seed`. The block has `edge` elements
 * along each side, and its first element is at `row` and `column` of the matrix.
 */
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

/*
 * One call of `multiply`. Given the blocks a and b as inputs, it makes their product. Given a third
 * block c, it adds the product to c, in place.
 */
struct product {
    size_t edge;
    const float *a, *b;
    float *c;
    bool is_first; /* there is no third input, so c is new and uninitialised */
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
    if (work->is_first)
        work->c = (float *)treadle_output(call, 0, size);
    else
        work->c = (float *)treadle_take_input(call, 0, 2, NULL); /* output 0, from input 2 */
    return work->c != NULL;
}

#endif
