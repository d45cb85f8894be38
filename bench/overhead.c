/*
 * overhead PLUGIN TASKS [linger]
 *
 * Times empty tasks on two workers, from the first submit until the client knows that all have
 * ended. With `linger`, it then stays connected until its standard input ends.
 */
#include "bench/bench.h"

#include <stdbool.h>
#include <stdio.h>

enum {
    ROUNDS = 5,
    ROUND_TRIPS = 1001
};

static double time_tasks(treadle_client *client, const treadle_function *nothing, size_t count,
                         bool is_chain)
{
    treadle_future **futures = calloc(count, sizeof(treadle_future *));
    if (!futures)
        err(EXIT_FAILURE, "%zu futures", count);
    double start = seconds_now();
    for (size_t i = 0; i < count; i++) {
        treadle_task task = TREADLE_TASK(.fn = nothing);
        if (is_chain && i > 0) {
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

static double median_time(treadle_client *client, const treadle_function *nothing, size_t count,
                          bool is_chain, size_t rounds)
{
    double times[ROUND_TRIPS];
    for (size_t i = 0; i < rounds; i++)
        times[i] = time_tasks(client, nothing, count, is_chain);
    return median(times, rounds);
}

int main(int argc, char **argv)
{
    size_t count = argc >= 3 ? strtoul(argv[2], NULL, 10) : 0;
    if (count == 0)
        errx(2, "usage: overhead PLUGIN TASKS [linger]");
    treadle_client *client = connect_to_workers(2);
    treadle_function *nothing;
    check(treadle_load(client, argv[1], "nothing", &nothing));

    time_tasks(client, nothing, 1000, false); /* starts the executors */
    printf("independent: %.0f tasks/s\n",
           (double)count / median_time(client, nothing, count, false, ROUNDS));
    printf("chain: %.0f tasks/s\n",
           (double)count / median_time(client, nothing, count, true, ROUNDS));
    printf("round trip: %.1f us\n", 1e6 * median_time(client, nothing, 1, false, ROUND_TRIPS));
    fflush(stdout);

    while (argc > 3 && getchar() != EOF)
        continue;
    treadle_disconnect(client);
    return EXIT_SUCCESS;
}
