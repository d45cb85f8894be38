/* Runs the simulator: many random scenarios, or a measurement. */
#include "common/base/must.h"
#include "tests/simulator/scenario.h"

#include <err.h>
#include <stdio.h>

enum {
    WORKFLOW_WORKERS = 8,
    RANDOM_PLACEMENTS = 20
};

static void run_seeds(uint64_t first, uint64_t count, bool is_traced)
{
    struct outcome_summary total = {0};
    for (uint64_t seed = first; seed < first + count; seed++) {
        struct scenario scenario = scenario_random(seed);
        scenario.is_traced = is_traced;
        struct outcome_summary one = simulate(&scenario);
        scenario_free(&scenario);
        total.tasks_run += one.tasks_run;
        total.starvations += one.starvations;
        total.spilled_bytes += one.spilled_bytes;
        total.steps += one.steps;
        total.faults += one.faults;
        total.restarts += one.restarts;
        total.repeats += one.repeats;
    }
    printf("%lu seeds passed: %lu steps, %lu tasks run, %lu starved, %lu GiB spilled, %lu faults, "
           "%lu restarts, %lu results made again\n",
           count, total.steps, total.tasks_run, total.starvations, total.spilled_bytes / GIB,
           total.faults, total.restarts, total.repeats);
}

/* A buffer moves once to each other worker that reads it. Every task has one output here. */
static double bytes_of_random_placement(const struct graph *graph)
{
    uint8_t *holders = must_alloc(graph->buffer_count);
    uint64_t random = 1;
    uint64_t bytes = 0;
    for (int round = 0; round < RANDOM_PLACEMENTS; round++) {
        vec_each(plan, &graph->plans) {
            uint8_t here = holders[plan->first_output] = 1 << draw(&random, WORKFLOW_WORKERS);
            vec_each(input, &plan->inputs) {
                bytes += holders[*input] & here ? 0 : *graph->plans.items[*input].sizes;
                holders[*input] |= here;
            }
        }
    }
    free(holders);
    return (double)bytes / RANDOM_PLACEMENTS;
}

static void run_workflow(const char *path)
{
    struct scenario scenario = scenario_calm(WORKFLOW_WORKERS);
    struct error error;
    if (!graph_read_workflow(scenario.graphs.items, path, &error))
        errx(EXIT_FAILURE, "%s", error.message);
    struct outcome_summary summary = simulate(&scenario);
    double random = bytes_of_random_placement(scenario.graphs.items);
    printf("%s: moved %.1f MB, and random placement %.1f MB: %.2f of it; in %.0f s\n",
           basename(path), (double)summary.moved_bytes / 1e6, random / 1e6,
           (double)summary.moved_bytes / random, (double)summary.makespan / SECOND);
    scenario_free(&scenario);
}

/* The scheduler ends a turn after every message, so that many workers get no help from batching. */
static double time_per_task(size_t worker_count, uint64_t size)
{
    struct scenario scenario = scenario_calm(worker_count);
    scenario.is_timed = true;
    graph_map_reduce(scenario.graphs.items, 200000, false, size, 2 * MILLISECOND);
    struct outcome_summary summary = simulate(&scenario);
    double time = (double)summary.scheduler_time / (double)summary.tasks_run;
    printf(
        "%4zu workers, outputs of %5lu bytes: %.0f ns of the scheduler's time a task, in %.3f s\n",
        worker_count, size, time, (double)summary.makespan / SECOND);
    scenario_free(&scenario);
    return time;
}

static void run_scaling(void)
{
    for (uint64_t size = 8; size <= 64 * KIB; size *= 8 * KIB) {
        double few = time_per_task(16, size);
        printf("ratio: %.2f\n", time_per_task(4096, size) / few);
    }
}

int main(int argc, char **argv)
{
    if (argc == 4 && strcmp(argv[1], "seeds") == 0)
        run_seeds(strtoull(argv[2], NULL, 10), strtoull(argv[3], NULL, 10), false);
    else if (argc == 3 && strcmp(argv[1], "trace") == 0)
        run_seeds(strtoull(argv[2], NULL, 10), 1, true);
    else if (argc == 4 && strcmp(argv[1], "trace") == 0)
        run_seeds(strtoull(argv[2], NULL, 10), strtoull(argv[3], NULL, 10), true);
    else if (argc == 2 && strcmp(argv[1], "scaling") == 0)
        run_scaling();
    else if (argc > 2 && strcmp(argv[1], "workflows") == 0)
        for (int i = 2; i < argc; i++)
            run_workflow(argv[i]);
    else
        errx(
            2,
            "usage: simulate seeds FIRST COUNT | trace SEED [COUNT] | workflows FILE... | scaling");
    return EXIT_SUCCESS;
}
