/*
 * fan PLUGIN WIDTH
 *
 * Times a fan-out and a fan-in on two workers. In the fan-out, WIDTH tasks read one buffer. In the
 * fan-in, one task reads all their outputs. The floor is the time of WIDTH tasks with no inputs.
 */
#include "bench/tree.h"

#include <stdio.h>

enum {
    SOURCE_VALUE = 7,
    LARGE_VALUE_SIZE = 2048 /* too large to travel inside a message */
};

static treadle_future *submit_add(treadle_client *client, const treadle_function *add,
                                  treadle_future **inputs, size_t count, size_t plus, size_t size)
{
    treadle_arg args[] = {TREADLE_INT("plus", plus), TREADLE_INT("size", size)};
    treadle_future *sum;
    check(treadle_submit(client,
                         &TREADLE_TASK(.fn = add, .inputs = inputs, .input_count = count,
                                       .args = args, .arg_count = 2),
                         &sum));
    return sum;
}

/*
 * Times `width` tasks, each of which reads `source` unless that is NULL. Their futures go in `row`.
 */
static double time_row(treadle_client *client, const treadle_function *add, treadle_future *source,
                       treadle_future **row, size_t width, size_t size)
{
    double start = seconds_now();
    for (size_t i = 0; i < width; i++)
        row[i] = submit_add(client, add, source ? &source : NULL, source ? 1 : 0, i, size);
    check(treadle_wait_all(client, row, width, TREADLE_FOREVER));
    return seconds_now() - start;
}

static void measure(treadle_client *client, const treadle_function *add, size_t width, size_t size)
{
    treadle_future **row = allocate_array(width, sizeof(treadle_future *));
    double independent = time_row(client, add, NULL, row, width, size);
    treadle_release_many(client, row, width);

    treadle_future *source = submit_add(client, add, NULL, 0, SOURCE_VALUE, size);
    check(treadle_wait_all(client, &source, 1, TREADLE_FOREVER));
    double fan_out = time_row(client, add, source, row, width, size);
    treadle_release(client, source);

    double start = seconds_now();
    expect_words(client, submit_add(client, add, row, width, 0, size), size,
                 sum_below(width) + (int64_t)width * SOURCE_VALUE);
    double fan_in = seconds_now() - start;
    treadle_release_many(client, row, width);
    free(row);
    printf("values of %zu bytes: fan-out %.3f s, fan-in %.3f s (floor: independent tasks %.3f s)\n",
           size, fan_out, fan_in, independent);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    size_t width = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    if (width == 0)
        errx(EXIT_USAGE, "usage: fan PLUGIN WIDTH");
    treadle_client *client = connect_to_workers(2);
    treadle_function *add = load(client, argv[1], "add");
    start_executors(client, add);
    measure(client, add, width, sizeof(int64_t));
    measure(client, add, width, LARGE_VALUE_SIZE);
    treadle_disconnect(client);
    return EXIT_SUCCESS;
}
