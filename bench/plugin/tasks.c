/* The CPU task functions that only benchmarks need. */
#include "tasks.h"

#include <errno.h>
#include <string.h>
#include <time.h>
#include <treadle/task.h>

enum {
    NANOSECONDS_PER_SECOND = 1000000000
};

/*
 * Adds up its inputs as arrays of 64-bit words, and adds `plus` to each word. The output has the
 * size of the inputs, or `size` bytes if there are none.
 */
TREADLE_CPU(add, call)
{
    size_t size = (size_t)treadle_arg_int(call, "size", sizeof(int64_t));
    if (treadle_input_count(call) > 0)
        treadle_input(call, 0, &size);
    int64_t plus = treadle_arg_int(call, "plus", 0);
    int64_t *sums = treadle_output(call, 0, size);
    if (!sums)
        return TREADLE_FAILED;
    for (size_t i = 0; i < size / sizeof *sums; i++)
        sums[i] = plus;

    for (size_t input = 0; input < treadle_input_count(call); input++) {
        size_t input_size;
        const int64_t *words = treadle_input(call, input, &input_size);
        if (!words || input_size != size)
            return treadle_fail(call, "input %zu does not have %zu bytes", input, size);
        for (size_t i = 0; i < size / sizeof *sums; i++)
            sums[i] += words[i];
    }
    return TREADLE_OK;
}

/*
 * Stands in for a task of a recorded workflow. It makes `size` bytes with the value `fill`, checks
 * that its inputs' bytes add up to `input_sum`, and sleeps until `nanoseconds` after it began.
 */
TREADLE_CPU(replay, call)
{
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    int64_t nanoseconds = end.tv_nsec + treadle_arg_int(call, "nanoseconds", 0);
    end.tv_sec += nanoseconds / NANOSECONDS_PER_SECOND;
    end.tv_nsec = nanoseconds % NANOSECONDS_PER_SECOND;

    size_t size = (size_t)treadle_arg_int(call, "size", 0);
    void *output = treadle_output(call, 0, size);
    if (!output)
        return TREADLE_FAILED;
    memset(output, (int)treadle_arg_int(call, "fill", 0), size);

    int64_t sum = 0;
    for (size_t input = 0; input < treadle_input_count(call); input++) {
        const uint8_t *bytes = treadle_input(call, input, &size);
        for (size_t i = 0; i < size; i++)
            sum += bytes[i];
    }
    if (sum != treadle_arg_int(call, "input_sum", 0))
        return treadle_fail(call, "its inputs are wrong");

    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR)
        continue;
    return TREADLE_OK;
}

static int64_t thread_nanoseconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * NANOSECONDS_PER_SECOND + used.tv_nsec;
}

/* Keeps a core busy for `nanoseconds`. Outputs 1 plus the sum of its inputs, modulo a prime. */
TREADLE_CPU(busy_sum, call)
{
    int64_t end = thread_nanoseconds() + treadle_arg_int(call, "nanoseconds", 0);
    int64_t sum = 1;
    for (size_t input = 0; input < treadle_input_count(call); input++)
        sum += *(const int64_t *)treadle_input(call, input, NULL);
    sum %= STENCIL_MODULUS;
    while (thread_nanoseconds() < end)
        continue;
    return treadle_output_value(call, 0, &sum, sizeof sum);
}
