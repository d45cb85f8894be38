/* The CPU version of the task function that rows.h describes. */
#include "rows.h"

#include <treadle/task.h>

TREADLE_CPU(generate, call)
{
    uint64_t first = (uint64_t)treadle_arg_int(call, "first", 0);
    size_t count = (size_t)treadle_arg_int(call, "count", 0);
    for (size_t column = 0; column < COLUMN_COUNT; column++) {
        int32_t *values = treadle_output(call, column, count * sizeof *values);
        if (!values)
            return TREADLE_FAILED;
        for (size_t i = 0; i < count; i++)
            values[i] = value_at(column, first + i);
    }
    return TREADLE_OK;
}
