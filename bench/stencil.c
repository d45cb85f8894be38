/*
 * stencil PLUGIN WORKERS
 *
 * Finds how short a task may be before overhead dominates, with a one-dimensional stencil. The
 * graph has a row of tasks for each step, and a column for each worker. A task reads the task above
 * it and that task's two neighbours, and keeps a core busy for a set time. The time is doubled
 * until most of a step is work.
 */
#include "bench/bench.h"
#include "bench/plugin/tasks.h"

enum {
    MAX_WIDTH = 64,
    STEPS = 1000,
    REPEATS = 5,
    LONGEST_TASK_US = 1024
};
#define ENOUGH_EFFICIENCY 0.6

struct stencil {
    treadle_client *client;
    treadle_function *busy_sum;
    treadle_cluster *cluster;
    size_t width;
};

static size_t first_neighbour(size_t column)
{
    return column > 0 ? column - 1 : 0;
}

/* Returns how many tasks of the row above a task reads: three, or fewer at the edges. */
static size_t count_neighbours(const struct stencil *stencil, size_t column)
{
    size_t last = column + 1 < stencil->width ? column + 1 : column;
    return last - first_neighbour(column) + 1;
}

/* Computes the output of the last row's first task, for the check. */
static int64_t expected_corner(const struct stencil *stencil)
{
    int64_t rows[2][MAX_WIDTH] = {0};
    for (size_t step = 1; step <= STEPS; step++) {
        for (size_t column = 0; column < stencil->width; column++) {
            int64_t sum = 1;
            for (size_t i = 0; i < count_neighbours(stencil, column); i++)
                sum += rows[(step - 1) % 2][first_neighbour(column) + i];
            rows[step % 2][column] = sum % STENCIL_MODULUS;
        }
    }
    return rows[STEPS % 2][0];
}

/* Runs the whole stencil with tasks of this length, and returns the seconds that one step takes. */
static double time_step(const struct stencil *stencil, int64_t microseconds)
{
    treadle_arg length = TREADLE_INT("nanoseconds", microseconds * 1000);
    treadle_future *rows[2][MAX_WIDTH] = {0};
    double start = seconds_now();
    for (size_t step = 1; step <= STEPS; step++) {
        treadle_future **above = rows[(step - 1) % 2];
        for (size_t column = 0; column < stencil->width; column++) {
            treadle_task task =
                TREADLE_TASK(.fn = stencil->busy_sum,
                             .inputs = step > 1 ? above + first_neighbour(column) : NULL,
                             .input_count = step > 1 ? count_neighbours(stencil, column) : 0,
                             .args = &length, .arg_count = 1,
                             .worker = stencil->cluster->workers[column]->name);
            check(treadle_submit(stencil->client, &task, &rows[step % 2][column]));
        }
        treadle_release_many(stencil->client, above, stencil->width);
    }
    treadle_future **last = rows[STEPS % 2];
    check(treadle_wait_all(stencil->client, last, stencil->width, TREADLE_FOREVER));
    double elapsed = seconds_now() - start;

    int64_t corner;
    check(treadle_get(stencil->client, last[0], &corner, sizeof corner, TREADLE_FOREVER));
    if (corner != expected_corner(stencil))
        errx(EXIT_FAILURE, "the result is wrong");
    treadle_release_many(stencil->client, last, stencil->width);
    return elapsed / STEPS;
}

int main(int argc, char **argv)
{
    if (argc != 3 || parse_count(argv[2]) > MAX_WIDTH)
        errx(EXIT_USAGE, "usage: stencil PLUGIN WORKERS");
    struct stencil stencil = {.width = parse_count(argv[2])};
    stencil.client = connect_to_workers(stencil.width);
    stencil.busy_sum = load(stencil.client, argv[1], "busy_sum");
    check(treadle_inspect(stencil.client, 0, TREADLE_FOREVER, &stencil.cluster));

    double efficiency = 0;
    for (int64_t microseconds = 1;
         efficiency < ENOUGH_EFFICIENCY && microseconds <= LONGEST_TASK_US; microseconds *= 2) {
        double seconds[1 + REPEATS];
        for (size_t i = 0; i <= REPEATS; i++)
            seconds[i] = time_step(&stencil, microseconds);
        char name[64];
        snprintf(name, sizeof name, "a step of %ld us", microseconds);
        print_times(name, seconds, REPEATS);
        efficiency = (double)microseconds / 1e6 / median(seconds + 1, REPEATS);
    }
    treadle_cluster_free(stencil.cluster);
    treadle_disconnect(stencil.client);
    return EXIT_SUCCESS;
}
