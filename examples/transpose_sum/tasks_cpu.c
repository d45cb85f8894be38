/* The CPU versions of the task functions that tiles.h describes. */
#include "tiles.h"

#include <treadle/task.h>

enum {
    /*
     * add_transposed takes this many columns of a, and rows of b, at a time, to stay in the cache.
     */
    STRIP = 32
};

TREADLE_CPU(generate, call)
{
    size_t edge = (size_t)treadle_arg_int(call, "edge", 0);
    uint64_t row = (uint64_t)treadle_arg_int(call, "row", 0);
    uint64_t column = (uint64_t)treadle_arg_int(call, "column", 0);
    double *tile = treadle_output(call, 0, edge * edge * sizeof *tile);
    if (!tile)
        return TREADLE_FAILED;
    for (size_t i = 0; i < edge; i++)
        for (size_t j = 0; j < edge; j++)
            tile[i * edge + j] = element_at(row + i, column + j);
    return TREADLE_OK;
}

TREADLE_CPU(add_transposed, call)
{
    size_t edge = (size_t)treadle_arg_int(call, "edge", 0);
    const double *a = treadle_input(call, 0, NULL), *b = treadle_input(call, 1, NULL);
    if (!a || !b)
        return TREADLE_FAILED;
    double sum = 0;
    for (size_t start = 0; start < edge; start += STRIP)
        for (size_t i = 0; i < edge; i++)
            for (size_t j = start; j < start + STRIP && j < edge; j++)
                sum += a[i * edge + j] + b[j * edge + i];
    return treadle_output_value(call, 0, &sum, sizeof sum);
}

TREADLE_CPU(total, call)
{
    double sum = 0;
    for (size_t i = 0; i < treadle_input_count(call); i++) {
        const double *term = treadle_input(call, i, NULL);
        if (!term)
            return TREADLE_FAILED;
        sum += *term;
    }
    return treadle_output_value(call, 0, &sum, sizeof sum);
}
