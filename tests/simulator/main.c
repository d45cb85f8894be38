/*
 * The `simulate` program, which runs the simulator outside the tests.
 *
 *   simulate seeds FIRST COUNT    runs random scenarios, and stops at the first that fails
 *   simulate programs FIRST COUNT does so for those with actors, nested tasks and groups
 *   simulate trace SEED [COUNT]   does the same, and prints every message
 *   simulate workflows FILE...    compares the bytes that are moved with those of random placement
 *   simulate scaling              measures the scheduler's time for a task, on few workers and many
 */
#include "common/base/must.h"
#include "tests/simulator/random.h"
#include "tests/simulator/scenario_random.h"
#include "tests/simulator/simulate.h"

#include <err.h>
#include <stdio.h>

enum {
    WORKFLOW_WORKERS = 8,   /* a set of them fits in a uint8_t */
    RANDOM_PLACEMENTS = 20, /* that are averaged for each workflow */
    SCALING_WIDTH = 200000, /* of the map-reduce */
    FEW_WORKERS = 16,
    MANY_WORKERS = 4096,
    EXIT_BAD_USAGE = 2,
};

/* ---- Random scenarios ---- */

static bool is_any_seed(uint64_t seed)
{
    (void)seed;
    return true;
}

static void run_seeds(uint64_t seed, uint64_t count, bool (*is_wanted)(uint64_t), bool is_traced)
{
    struct summary total = {0};
    for (uint64_t i = 0; i < count; i++, seed++) {
        while (!is_wanted(seed))
            seed++;
        struct scenario scenario = scenario_random(seed);
        scenario.is_traced = is_traced;
        struct summary summary = simulate(&scenario);
        scenario_free(&scenario);
        total.steps += summary.steps;
        total.tasks_run += summary.tasks_run;
        total.starvations += summary.starvations;
        total.spilled_bytes += summary.spilled_bytes;
        total.out_of_memory_runs += summary.out_of_memory_runs;
        total.gpus_lent += summary.gpus_lent;
        total.faults += summary.faults;
        total.restarts += summary.restarts;
        total.repeats += summary.repeats;
        total.calls += summary.calls;
        total.waits += summary.waits;
        total.ranks += summary.ranks;
    }
    printf("%lu seeds passed: %lu steps, %lu tasks run, %lu starved, %lu out of memory, "
           "%lu GiB spilled, %lu GPUs lent, %lu faults, %lu restarts, %lu results made again, "
           "%lu calls of actors, %lu waits for subtasks, %lu ranks\n",
           count, total.steps, total.tasks_run, total.starvations, total.out_of_memory_runs,
           total.spilled_bytes / GIB, total.gpus_lent, total.faults, total.restarts, total.repeats,
           total.calls, total.waits, total.ranks);
}

/* ---- Workflows ---- */

/*
 * Returns the mean of the bytes that would be moved if each task ran on a random worker. A buffer
 * moves once to each other worker that reads it. Every task of a workflow has one output, so a
 * buffer has the same index as its plan.
 */
static double bytes_moved_by_random_placement(const struct graph *graph)
{
    uint8_t *holders = must_alloc(graph->buffer_count); /* by buffer: a bit for each worker */
    uint64_t random = 1;
    uint64_t bytes = 0;
    for (int round = 0; round < RANDOM_PLACEMENTS; round++) {
        vec_each(plan, &graph->plans) {
            uint8_t worker_bit = 1 << random_below(&random, WORKFLOW_WORKERS);
            holders[plan->first_output] = worker_bit;
            vec_each(input, &plan->inputs) {
                if (!(holders[*input] & worker_bit))
                    bytes += graph->plans.items[*input].sizes[0];
                holders[*input] |= worker_bit;
            }
        }
    }
    free(holders);
    return (double)bytes / RANDOM_PLACEMENTS;
}

static void run_workflow(const char *path)
{
    struct scenario scenario = scenario_calm(WORKFLOW_WORKERS);
    struct graph *graph = &scenario.graphs.items[0];
    struct error error;
    if (!graph_read_workflow(graph, path, &error))
        errx(EXIT_FAILURE, "%s", error.message);

    struct summary summary = simulate(&scenario);
    double moved = (double)summary.moved_bytes;
    double moved_at_random = bytes_moved_by_random_placement(graph);
    printf("%s: moved %.1f MB, and random placement %.1f MB: %.2f of it; in %.0f s\n",
           basename(path), moved / 1e6, moved_at_random / 1e6, moved / moved_at_random,
           (double)summary.makespan / SECOND);
    scenario_free(&scenario);
}

/* ---- Scaling ---- */

/*
 * Prints and returns the scheduler's CPU time for each task. A calm scenario has no jitter, so the
 * scheduler ends a turn after every message, and many workers get no help from batching.
 */
static double measure_time_per_task(size_t worker_count, uint64_t output_size)
{
    struct scenario scenario = scenario_calm(worker_count);
    scenario.is_timed = true;
    graph_add_map_reduce(&scenario.graphs.items[0], SCALING_WIDTH, PAIR_NEIGHBOURS, output_size,
                         2 * MILLISECOND);
    struct summary summary = simulate(&scenario);
    scenario_free(&scenario);

    double time_per_task = (double)summary.scheduler_time / (double)summary.tasks_run;
    printf(
        "%4zu workers, outputs of %5lu bytes: %.0f ns of the scheduler's time a task, in %.3f s\n",
        worker_count, output_size, time_per_task, (double)summary.makespan / SECOND);
    return time_per_task;
}

static void run_scaling(void)
{
    static const uint64_t output_sizes[] = {8, 64 * KIB}; /* inline, and in the pool */
    for (size_t i = 0; i < COUNT_OF(output_sizes); i++) {
        double with_few = measure_time_per_task(FEW_WORKERS, output_sizes[i]);
        double with_many = measure_time_per_task(MANY_WORKERS, output_sizes[i]);
        printf("ratio: %.2f\n", with_many / with_few);
    }
}

/* ---- The command line ---- */

static uint64_t number_from(const char *argument)
{
    return strtoull(argument, NULL, 10);
}

int main(int argc, char **argv)
{
    const char *command = argc > 1 ? argv[1] : "";
    if (strcmp(command, "seeds") == 0 && argc == 4) {
        run_seeds(number_from(argv[2]), number_from(argv[3]), is_any_seed, /* is_traced */ false);
    } else if (strcmp(command, "programs") == 0 && argc == 4) {
        run_seeds(number_from(argv[2]), number_from(argv[3]), scenario_random_has_programs,
                  /* is_traced */ false);
    } else if (strcmp(command, "trace") == 0 && (argc == 3 || argc == 4)) {
        uint64_t count = argc == 4 ? number_from(argv[3]) : 1;
        run_seeds(number_from(argv[2]), count, is_any_seed, /* is_traced */ true);
    } else if (strcmp(command, "workflows") == 0 && argc > 2) {
        for (int i = 2; i < argc; i++)
            run_workflow(argv[i]);
    } else if (strcmp(command, "scaling") == 0 && argc == 2) {
        run_scaling();
    } else {
        errx(EXIT_BAD_USAGE, "usage: simulate seeds|programs FIRST COUNT | trace SEED [COUNT] | "
                             "workflows FILE... | scaling");
    }
    return EXIT_SUCCESS;
}
