/*
 * workflow PLUGIN FILE.tsv
 *
 * Replays a recorded workflow as sleeping tasks, and compares its time with that of a list
 * schedule: one that starts each task, first come first served, with no overhead. The tasks' times
 * are scaled so that the list schedule takes 20 s.
 *
 * After a heading, each line of the file has a task's name, seconds, output bytes and parents. The
 * parents are on earlier lines, and are separated by commas.
 */
#include "bench/bench.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum {
    WORKERS = 8,
    LIST_SCHEDULE_SECONDS = 20,
    SIZE_DIVISOR = 1000, /* outputs are this much smaller, so that transfers do not dominate */
    TASK_LIMIT = 1 << 16
};

struct workflow {
    size_t count;
    struct step {
        char *name;
        double seconds;
        size_t size;
        size_t *parents, parent_count;
    } steps[TASK_LIMIT];
};

/* ---- Reading ---- */

static size_t find_step(const struct workflow *workflow, const char *name)
{
    for (size_t i = 0; i < workflow->count; i++)
        if (strcmp(workflow->steps[i].name, name) == 0)
            return i;
    errx(EXIT_FAILURE, "the parent %s is not on an earlier line", name);
}

static void add_step(struct workflow *workflow, char *line)
{
    char *name = strsep(&line, "\t");
    char *seconds = strsep(&line, "\t");
    char *size = strsep(&line, "\t");
    if (!line)
        errx(EXIT_FAILURE, "line %zu does not have four columns", workflow->count + 2);
    if (workflow->count == TASK_LIMIT)
        errx(EXIT_FAILURE, "there are over %d tasks", TASK_LIMIT);
    struct step *step = &workflow->steps[workflow->count];
    *step = (struct step){.name = strdup(name),
                          .seconds = strtod(seconds, NULL),
                          .size = strtoul(size, NULL, 10) / SIZE_DIVISOR,
                          .parents = allocate_array(strlen(line), sizeof(size_t))};
    if (!step->name)
        err(EXIT_FAILURE, "%s", name);
    while (line) {
        const char *parent = strsep(&line, ",\r\n");
        if (*parent)
            step->parents[step->parent_count++] = find_step(workflow, parent);
    }
    workflow->count++;
}

static void read_workflow(const char *path, struct workflow *workflow)
{
    FILE *file = fopen(path, "r");
    if (!file)
        err(EXIT_FAILURE, "%s", path);
    char *line = NULL;
    size_t capacity = 0;
    for (bool is_heading = true; getline(&line, &capacity, file) > 0; is_heading = false)
        if (!is_heading)
            add_step(workflow, line);
    free(line);
    fclose(file);
}

/* ---- Schedules with no overhead ---- */

/* Returns when the last of a step's parents ends, given the time at which each step ends. */
static double ready_time(const struct step *step, const double *ends)
{
    double ready = 0;
    for (size_t i = 0; i < step->parent_count; i++)
        ready = fmax(ready, ends[step->parents[i]]);
    return ready;
}

/*
 * Returns the length of the list schedule. Tasks start in the order in which they became ready,
 * with ties in the file's order. Each takes the worker that is free first.
 */
static double list_schedule_seconds(const struct workflow *workflow)
{
    static double ends[TASK_LIMIT];
    double free_at[WORKERS] = {0}, makespan = 0;
    for (size_t i = 0; i < workflow->count; i++)
        ends[i] = INFINITY; /* until the task has been started */
    for (size_t started = 0; started < workflow->count; started++) {
        size_t next = 0;
        double earliest = INFINITY;
        for (size_t i = 0; i < workflow->count; i++) {
            double ready = isinf(ends[i]) ? ready_time(&workflow->steps[i], ends) : INFINITY;
            if (ready < earliest) {
                earliest = ready;
                next = i;
            }
        }
        qsort(free_at, WORKERS, sizeof *free_at, compare_doubles);
        ends[next] = fmax(free_at[0], earliest) + workflow->steps[next].seconds;
        free_at[0] = ends[next];
        makespan = fmax(makespan, ends[next]);
    }
    return makespan;
}

/* No schedule is shorter than the longest path, or than an even split of the work. */
static double lower_bound_seconds(const struct workflow *workflow)
{
    static double ends[TASK_LIMIT];
    double longest_path = 0, work = 0;
    for (size_t i = 0; i < workflow->count; i++) {
        ends[i] = ready_time(&workflow->steps[i], ends) + workflow->steps[i].seconds;
        longest_path = fmax(longest_path, ends[i]);
        work += workflow->steps[i].seconds;
    }
    return fmax(longest_path, work / WORKERS);
}

/* ---- Replaying ---- */

/* Returns the value of every byte in a task's output. It is never 0. */
static size_t fill_of(size_t index)
{
    return 1 + index % 255;
}

static double time_replay(treadle_client *client, const treadle_function *replay,
                          const struct workflow *workflow, double time_scale)
{
    static treadle_future *outputs[TASK_LIMIT], *inputs[TASK_LIMIT];
    double start = seconds_now();
    for (size_t i = 0; i < workflow->count; i++) {
        const struct step *step = &workflow->steps[i];
        size_t input_sum = 0;
        for (size_t j = 0; j < step->parent_count; j++) {
            size_t parent = step->parents[j];
            inputs[j] = outputs[parent];
            input_sum += workflow->steps[parent].size * fill_of(parent);
        }
        treadle_arg args[] = {TREADLE_INT("nanoseconds", step->seconds * time_scale * 1e9),
                              TREADLE_INT("size", step->size), TREADLE_INT("fill", fill_of(i)),
                              TREADLE_INT("input_sum", input_sum)};
        treadle_task task =
            TREADLE_TASK(.fn = replay, .inputs = step->parent_count ? inputs : NULL,
                         .input_count = step->parent_count, .args = args, .arg_count = 4);
        check(treadle_submit(client, &task, &outputs[i]));
    }
    check(treadle_wait_all(client, outputs, workflow->count, TREADLE_FOREVER));
    return seconds_now() - start;
}

int main(int argc, char **argv)
{
    static struct workflow workflow;
    if (argc != 3)
        errx(EXIT_USAGE, "usage: workflow PLUGIN FILE.tsv");
    read_workflow(argv[2], &workflow);
    double recorded_seconds = list_schedule_seconds(&workflow);
    if (!(recorded_seconds > 0))
        errx(EXIT_FAILURE, "%s has no work", argv[2]);
    double time_scale = LIST_SCHEDULE_SECONDS / recorded_seconds;
    double bound = lower_bound_seconds(&workflow) * time_scale;

    treadle_client *client = connect_to_workers(WORKERS);
    /*
     * Warming up with another function keeps the scheduler from learning how long `replay` takes.
     */
    start_executors(client, load(client, argv[1], "add"));
    double makespan = time_replay(client, load(client, argv[1], "replay"), &workflow, time_scale);
    treadle_disconnect(client);
    if (makespan < bound)
        errx(EXIT_FAILURE, "%.2f s is less than any schedule can take", makespan);
    printf("%s, %zu tasks: %.2f s, %.3f times the list schedule's %d s (lower bound: %.2f s)\n",
           basename(argv[2]), workflow.count, makespan, makespan / LIST_SCHEDULE_SECONDS,
           LIST_SCHEDULE_SECONDS, bound);
    return EXIT_SUCCESS;
}
