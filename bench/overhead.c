/*
 * overhead PLUGIN TASKS [linger]
 *
 * Times empty tasks on two workers, from the first submit until the client knows that all have
 * ended. It measures TASKS independent tasks, a chain of TASKS, and a single task. With `linger`,
 * the client then stays connected until its standard input ends.
 */
#include "bench/bench.h"

#include <stdio.h>

enum {
    REPEATS = 5,
    WARM_UP_TASKS = 1000
};

enum shape {
    INDEPENDENT,
    CHAIN /* each task reads the output of the one before */
};

static double time_tasks(treadle_client *client, const treadle_function *nothing, size_t count,
                         enum shape shape)
{
    treadle_future **futures = calloc(count, sizeof(treadle_future *));
    if (!futures)
        err(EXIT_FAILURE, "%zu futures", count);
    double start = seconds_now();
    for (size_t i = 0; i < count; i++) {
        treadle_task task = TREADLE_TASK(.fn = nothing);
        if (shape == CHAIN && i > 0) {
            task.inputs = &futures[i - 1];
            task.input_count = 1;
        }
        check(treadle_submit(client, &task, &futures[i]));
    }
    check(treadle_wait_all(client, futures, count, TREADLE_FOREVER));
    double elapsed = seconds_now() - start;
    treadle_release_many(client, futures, count);
    free(futures);
    return elapsed;
}

static void measure(const char *name, treadle_client *client, const treadle_function *nothing,
                    size_t count, enum shape shape)
{
    double seconds[1 + MOST_REPEATS];
    size_t repeats = count == 1 ? MOST_REPEATS : REPEATS;
    for (size_t i = 0; i <= repeats; i++)
        seconds[i] = time_tasks(client, nothing, count, shape);
    print_rate(name, seconds, repeats, (double)count, count == 1 ? NULL : "tasks");
}

int main(int argc, char **argv)
{
    size_t count = argc >= 3 ? strtoul(argv[2], NULL, 10) : 0;
    if (count == 0)
        errx(EXIT_USAGE, "usage: overhead PLUGIN TASKS [linger]");
    treadle_client *client = connect_to_workers(2);
    treadle_function *nothing;
    check(treadle_load(client, argv[1], "nothing", &nothing));

    time_tasks(client, nothing, WARM_UP_TASKS, INDEPENDENT); /* starts the executors */
    measure("independent", client, nothing, count, INDEPENDENT);
    measure("chain", client, nothing, count, CHAIN);
    measure("round trip", client, nothing, 1, INDEPENDENT);

    while (argc > 3 && getchar() != EOF)
        continue;
    treadle_disconnect(client);
    return EXIT_SUCCESS;
}
