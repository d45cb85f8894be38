/*
 * kernels PLUGIN
 *
 * Times CUDA tasks on one GPU worker, in three ways:
 *
 * - A chain of tasks with tiny kernels, from the first submit until the client has the result. The
 *   floor is a bare loop of the same kernel launches.
 * - One such task at a time.
 * - Long kernels, first with the whole GPU each, and then sharing it.
 */
#include "bench/bench.h"
#include "bench/plugin/tasks.h"

#include <stdio.h>

enum {
    STEPS = 10000,
    ROUNDS = 7, /* after one that warms up */
    SPINNERS = 4,
    SPIN_NANOSECONDS = 100000000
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

/* Returns the seconds that one step of a bare loop takes. */
static double time_bare_loop(treadle_client *client, const treadle_function *bare_loop,
                             enum bookkeeping bookkeeping)
{
    treadle_arg args[] = {TREADLE_INT("steps", STEPS), TREADLE_INT("bookkeeping", bookkeeping)};
    treadle_future *future;
    struct bare_loop result = {0};
    check(treadle_submit(client, &TREADLE_TASK(.fn = bare_loop, .args = args, .arg_count = 2),
                         &future));
    fetch(client, future, &result, sizeof result);
    check_steps(&result.counter);
    return result.seconds / STEPS;
}

/*
 * Returns the seconds that one step of a chain takes, and stores the chain's result in `counter`.
 */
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
    return elapsed / STEPS;
}

/* The floors and the chains take turns, so that they all run at the same GPU clock speeds. */
static void measure_chains(treadle_client *client, const char *plugin)
{
    treadle_function *bare_loop = load(client, plugin, "bare_loop");
    treadle_function *new_counter = load(client, plugin, "new_counter");
    treadle_function *step = load(client, plugin, "step");
    treadle_function *step_in_place = load(client, plugin, "step_in_place");
    double bare[1 + ROUNDS], with_event[1 + ROUNDS], fresh[1 + ROUNDS], in_place[1 + ROUNDS];
    struct counter counter = {0};
    for (int i = 0; i <= ROUNDS; i++) {
        bare[i] = time_bare_loop(client, bare_loop, NO_EVENTS);
        with_event[i] = time_bare_loop(client, bare_loop, RECORD_EVENT);
        fresh[i] = time_chain(client, new_counter, step, &counter);
        in_place[i] = time_chain(client, new_counter, step_in_place, &counter);
    }
    print_times("floor, a launch in a bare loop", bare, ROUNDS);
    print_times("floor, a launch and an event in a bare loop", with_event, ROUNDS);
    print_times("a step in a chain", fresh, ROUNDS);
    print_times("a step in a chain, in place", in_place, ROUNDS);
    printf("steps that were in place: %lu of %d\n", counter.steps_in_place, STEPS);
}

/*
 * Times a single task twice over: until the client knows that the kernel has ended, and until the
 * client has the output as well.
 */
static void measure_round_trips(treadle_client *client, const char *plugin)
{
    treadle_function *bare_loop = load(client, plugin, "bare_loop");
    double bare[1 + ROUNDS], ended[1 + MOST_REPEATS], fetched[1 + MOST_REPEATS];
    for (int i = 0; i <= ROUNDS; i++)
        bare[i] = time_bare_loop(client, bare_loop, POLL_EVENT);

    treadle_future *zero, *one;
    check(treadle_submit(client, &TREADLE_TASK(.fn = load(client, plugin, "new_counter")), &zero));
    treadle_task task =
        TREADLE_TASK(.fn = load(client, plugin, "step"), .inputs = &zero, .input_count = 1);
    for (int i = 0; i <= MOST_REPEATS; i++) {
        double start = seconds_now();
        check(treadle_submit(client, &task, &one));
        check(treadle_wait_all(client, &one, 1, TIMEOUT_MS));
        ended[i] = seconds_now() - start;
        treadle_release(client, one);
    }
    for (int i = 0; i <= MOST_REPEATS; i++) {
        struct counter counter = {0};
        double start = seconds_now();
        check(treadle_submit(client, &task, &one));
        fetch(client, one, &counter, sizeof counter);
        fetched[i] = seconds_now() - start;
        if (counter.steps != 1)
            errx(EXIT_FAILURE, "the counter is %lu, not 1", counter.steps);
    }
    treadle_release(client, zero);
    print_times("floor, a bare launch and poll", bare, ROUNDS);
    print_times("submit to end", ended, MOST_REPEATS);
    print_times("submit to output in host memory", fetched, MOST_REPEATS);
}

/* Returns the largest number of the spinners' intervals that overlap. */
static int most_at_once(const struct interval *intervals)
{
    int most = 0;
    for (int i = 0; i < SPINNERS; i++) {
        int running = 0;
        for (int j = 0; j < SPINNERS; j++)
            if (intervals[j].start <= intervals[i].start && intervals[i].start < intervals[j].end)
                running++;
        if (running > most)
            most = running;
    }
    return most;
}

/* Times SPINNERS kernels that each have this `share` of the GPU, and stores when each ran. */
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
        errx(EXIT_USAGE, "usage: kernels PLUGIN");
    treadle_client *client = connect_to_workers(1);
    measure_chains(client, argv[1]);
    measure_round_trips(client, argv[1]);
    treadle_function *spin = load(client, argv[1], "spin");
    measure_sharing(client, spin, 1);
    measure_sharing(client, spin, 1.0 / SPINNERS);
    treadle_disconnect(client);
    return EXIT_SUCCESS;
}
