/*
 * kernels PLUGIN
 *
 * On one GPU worker: times a chain of tiny kernel tasks, from the first submit until the client has
 * the result, against a bare loop of the same launches. Then times long kernels that share the GPU.
 */
#include "bench/bench.h"
#include "bench/plugin/tasks.h"

#include <stdio.h>

enum {
    STEPS = 10000,
    ROUNDS = 7, /* after one that warms up */
    SPINNERS = 4,
    SPIN_NANOSECONDS = 100000000,
    TIMEOUT_MS = 60000
};

static void fetch(treadle_client *client, treadle_future *future, void *out, size_t size)
{
    check(treadle_get(client, future, out, size, TIMEOUT_MS));
    treadle_release(client, future);
}

static void check_steps(const struct counter *counter)
{
    if (counter->steps != STEPS)
        errx(EXIT_FAILURE, "the counter is %lu, not %d", counter->steps, STEPS);
}

static double time_bare_loop(treadle_client *client, const treadle_function *bare_loop)
{
    treadle_arg steps = TREADLE_INT("steps", STEPS);
    treadle_future *future;
    struct bare_loop result = {0};
    check(treadle_submit(client, &TREADLE_TASK(.fn = bare_loop, .args = &steps, .arg_count = 1),
                         &future));
    fetch(client, future, &result, sizeof result);
    check_steps(&result.counter);
    return result.seconds;
}

static double time_chain(treadle_client *client, const treadle_function *new_counter,
                         const treadle_function *step, struct counter *counter)
{
    treadle_future *last;
    check(treadle_submit(client, &TREADLE_TASK(.fn = new_counter), &last));
    check(treadle_wait_all(client, &last, 1, TIMEOUT_MS));

    double start = seconds_now();
    for (int i = 0; i < STEPS; i++) {
        treadle_future *input = last;
        check(treadle_submit(client, &TREADLE_TASK(.fn = step, .inputs = &input, .input_count = 1),
                             &last));
        treadle_release(client, input);
    }
    fetch(client, last, counter, sizeof *counter);
    double elapsed = seconds_now() - start;
    check_steps(counter);
    return elapsed;
}

/* The floor and the chain take turns, so that both see the same clock speeds. */
static void measure_chain(treadle_client *client, const char *plugin, const char *step_name,
                          const char *caption)
{
    treadle_function *bare_loop = load(client, plugin, "bare_loop");
    treadle_function *new_counter = load(client, plugin, "new_counter");
    treadle_function *step = load(client, plugin, step_name);
    double floors[1 + ROUNDS], times[1 + ROUNDS];
    struct counter counter = {0};
    for (int i = 0; i <= ROUNDS; i++) {
        floors[i] = time_bare_loop(client, bare_loop);
        times[i] = time_chain(client, new_counter, step, &counter);
    }
    double bare = median(floors + 1, ROUNDS), typical = median(times + 1, ROUNDS);
    printf("chain of %d, %s: %.1f ms, %.2f times a bare loop's %.1f ms "
           "(first: %.1f ms; steps in place in the last: %lu)\n",
           STEPS, caption, typical * 1e3, typical / bare, bare * 1e3, times[0] * 1e3,
           counter.steps_in_place);
    fflush(stdout);
}

static int most_at_once(const struct interval *intervals)
{
    int most = 0;
    for (int i = 0; i < SPINNERS; i++) {
        int running = 0;
        for (int j = 0; j < SPINNERS; j++)
            running +=
                intervals[j].start <= intervals[i].start && intervals[i].start < intervals[j].end;
        most = running > most ? running : most;
    }
    return most;
}

static double time_spinners(treadle_client *client, const treadle_function *spin, double share,
                            struct interval *intervals)
{
    treadle_arg length = TREADLE_INT("nanoseconds", SPIN_NANOSECONDS);
    treadle_task task = TREADLE_TASK(.fn = spin, .args = &length, .arg_count = 1, .share = share);
    treadle_future *futures[SPINNERS];
    double start = seconds_now();
    for (int i = 0; i < SPINNERS; i++)
        check(treadle_submit(client, &task, &futures[i]));
    check(treadle_wait_all(client, futures, SPINNERS, TIMEOUT_MS));
    double elapsed = seconds_now() - start;

    for (int i = 0; i < SPINNERS; i++) {
        fetch(client, futures[i], &intervals[i], sizeof *intervals);
        if (intervals[i].end - intervals[i].start < SPIN_NANOSECONDS)
            errx(EXIT_FAILURE, "a kernel ended early");
    }
    return elapsed;
}

static void measure_sharing(treadle_client *client, const treadle_function *spin, double share)
{
    double times[1 + ROUNDS];
    struct interval intervals[SPINNERS] = {0};
    for (int i = 0; i <= ROUNDS; i++)
        times[i] = time_spinners(client, spin, share, intervals);
    printf("%d kernels of %.0f ms, share %g: %.1f ms, %d at once (floor: %.0f ms)\n", SPINNERS,
           SPIN_NANOSECONDS / 1e6, share, median(times + 1, ROUNDS) * 1e3, most_at_once(intervals),
           SPINNERS * share * SPIN_NANOSECONDS / 1e6);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: kernels PLUGIN");
    treadle_client *client = connect_to_workers(1);
    measure_chain(client, argv[1], "step", "new outputs");
    measure_chain(client, argv[1], "step_in_place", "in place");
    treadle_function *spin = load(client, argv[1], "spin");
    measure_sharing(client, spin, 1);
    measure_sharing(client, spin, 1.0 / SPINNERS);
    treadle_disconnect(client);
    return EXIT_SUCCESS;
}
