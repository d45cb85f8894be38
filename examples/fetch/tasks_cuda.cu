/* The CUDA version of the task function that rows.h describes. A thread makes one value. */
#include "../common/cuda.h"
#include "rows.h"

static __global__ void generate_column(int32_t *values, size_t count, size_t column, uint64_t first)
{
    size_t i = thread_index();
    if (i < count)
        values[i] = value_at(column, first + i);
}

TREADLE_CUDA(generate, call)
{
    uint64_t first = (uint64_t)treadle_arg_int(call, "first", 0);
    size_t count = (size_t)treadle_arg_int(call, "count", 0);
    for (size_t column = 0; column < COLUMN_COUNT; column++) {
        int32_t *values = (int32_t *)treadle_output(call, column, count * sizeof *values);
        if (!values)
            return TREADLE_FAILED;
        generate_column<<<blocks_for(count), BLOCK_SIZE, 0, stream_of(call)>>>(values, count,
                                                                               column, first);
    }
    return cuda_status(call);
}
