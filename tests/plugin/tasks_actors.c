/* The task functions for actors, generators and groups that tasks.h describes. */
#include <stdint.h>
#include <stdlib.h>
#include <treadle/task.h>

static void *create_total(treadle_call *call)
{
    (void)call;
    return calloc(1, sizeof(int64_t));
}

static int64_t *total_of(treadle_call *call)
{
    return treadle_state(call, TREADLE_PER_EXECUTOR, create_total, free);
}

TREADLE_CPU(accumulate, call)
{
    int64_t *total = total_of(call);
    if (!total)
        return TREADLE_FAILED;
    *total = *total * treadle_arg_int(call, "times", 1) + treadle_arg_int(call, "plus", 0);
    return treadle_output_value(call, 0, total, sizeof *total);
}

TREADLE_CPU(count_down, call)
{
    int64_t *total = total_of(call);
    if (!total)
        return TREADLE_FAILED;
    if (*total == 0)
        return TREADLE_END;
    int64_t item = (*total)--;
    return treadle_output_value(call, 0, &item, sizeof item);
}

TREADLE_CPU(place, call)
{
    int64_t rank = (int64_t)treadle_rank(call);
    if (rank == treadle_arg_int(call, "failing_rank", -1))
        return treadle_fail(call, "on purpose");
    int64_t place = 100 * (int64_t)treadle_world_size(call) + rank;
    return treadle_output_value(call, 0, &place, sizeof place);
}
