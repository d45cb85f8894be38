/*
 * scheduling [WORKLOAD]...
 *
 * Shows whether the scheduler's CPU time for a task grows with the number of something. Each
 * workload runs at a small size and a large one, on the simulated cluster of cluster.h. The time
 * includes the work of the simulated peers, which is the same for every task.
 */
#include "bench/scheduling/choosing.h"
#include "bench/scheduling/cluster.h"
#include "examples/common/timing.h"

#include <err.h>

enum {
    FEW_TASKS = 10000,
    MANY_TASKS = 100000,
    FEW_WORKERS = 10,
    MANY_WORKERS = 1000,
    ROUNDS = 3,
    EXIT_USAGE = 2,
};

#define MEMORY_LIMIT (16 * GIB) /* of each worker */

/* ---- Workloads. Each runs `count` tasks to their end. ---- */

struct text {
    char text[32];
};

static struct text numbered(const char *prefix, size_t number)
{
    struct text result;
    snprintf(result.text, sizeof result.text, "%s%zu", prefix, number);
    return result;
}

static void run_plain(struct cluster *cluster, size_t count)
{
    uint64_t client = cluster_add_client(cluster);
    uint64_t function = cluster_define(cluster, client, "f", "plugin");
    for (size_t i = 0; i < count; i++)
        cluster_submit(cluster, (struct msg_submit){.function = function});
    cluster_run(cluster);
    cluster_remove_client(cluster, client);
}

/* Each task has a function with code of its own, as distinct kernels have. */
static void run_functions(struct cluster *cluster, size_t count)
{
    uint64_t client = cluster_add_client(cluster);
    for (size_t i = 0; i < count; i++) {
        uint64_t function = cluster_define(cluster, client, "f", numbered("kernel ", i).text);
        cluster_submit(cluster, (struct msg_submit){.function = function});
    }
    cluster_run(cluster);
    cluster_remove_client(cluster, client);
}

/* Each task has a name of its own, which makes it another function in the same code. */
static void run_names(struct cluster *cluster, size_t count)
{
    uint64_t client = cluster_add_client(cluster);
    for (size_t i = 0; i < count; i++) {
        uint64_t function = cluster_define(cluster, client, numbered("task ", i).text, "program");
        cluster_submit(cluster, (struct msg_submit){.function = function});
    }
    cluster_run(cluster);
    cluster_remove_client(cluster, client);
}

/* One task in ten fails once. */
static void run_retries(struct cluster *cluster, size_t count)
{
    uint64_t client = cluster_add_client(cluster);
    uint64_t function = cluster_define(cluster, client, "f", "plugin");
    for (size_t i = 0; i < count; i++)
        cluster_submit(cluster, (struct msg_submit){.function = function, .retries = i % 10 == 0});
    cluster_run(cluster);
    cluster_remove_client(cluster, client);
}

/* One client after another connects, runs a task and leaves. */
static void run_visits(struct cluster *cluster, size_t count)
{
    for (size_t i = 0; i < count; i++)
        run_plain(cluster, 1);
}

struct workload {
    const char *name;
    void (*run)(struct cluster *cluster, size_t count);
    enum {
        MORE_TASKS,   /* FEW_TASKS against MANY_TASKS, on FEW_WORKERS */
        MORE_WORKERS, /* FEW_WORKERS against MANY_WORKERS, with MANY_TASKS */
    } growth;
};

static const struct workload workloads[] = {
    {"plain", run_plain, MORE_TASKS},
    {"functions", run_functions, MORE_TASKS},
    {"names", run_names, MORE_TASKS},
    {"needs", run_needs, MORE_TASKS},
    {"needs-resource", run_needs_resource, MORE_TASKS},
    {"needs-host", run_needs_host, MORE_TASKS},
    {"needs-lacking", run_needs_lacking, MORE_TASKS},
    {"needs-one-worker", run_needs_one_worker, MORE_TASKS},
    {"needs-names", run_needs_names, MORE_TASKS},
    {"clients", run_clients, MORE_TASKS},
    {"clients-host", run_clients_host, MORE_TASKS},
    {"jobs", run_jobs, MORE_TASKS},
    {"jobs-host", run_jobs_host, MORE_TASKS},
    {"workers", run_plain, MORE_WORKERS},
    {"workers-names", run_names, MORE_WORKERS},
    {"workers-retries", run_retries, MORE_WORKERS},
    {"workers-visits", run_visits, MORE_WORKERS},
    {"workers-needs", run_needs, MORE_WORKERS},
    {"workers-resource", run_needs_resource, MORE_WORKERS},
    {"workers-host", run_needs_host, MORE_WORKERS},
    {"workers-clients", run_clients, MORE_WORKERS},
};

/* ---- Measuring ---- */

static double cpu_seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double time_round(const struct workload *workload, size_t task_count, size_t worker_count)
{
    struct cluster *cluster = cluster_create();
    struct msg_join join = choosing_join();
    join.memory_limit = MEMORY_LIMIT;
    for (size_t i = 0; i < worker_count; i++)
        cluster_add_worker(cluster, join);

    double start = cpu_seconds_now();
    workload->run(cluster, task_count);
    double seconds = cpu_seconds_now() - start;

    if (cluster_success_count(cluster) != task_count)
        errx(EXIT_FAILURE, "%s: %zu of %zu tasks have succeeded", workload->name,
             cluster_success_count(cluster), task_count);
    cluster_destroy(cluster);
    return seconds;
}

static double microseconds_a_task(const struct workload *workload, size_t task_count,
                                  size_t worker_count)
{
    double seconds[ROUNDS];
    for (size_t i = 0; i < ROUNDS; i++)
        seconds[i] = time_round(workload, task_count, worker_count);
    return median(seconds, ROUNDS) / (double)task_count * 1e6;
}

static void measure(const struct workload *workload)
{
    bool adds_workers = workload->growth == MORE_WORKERS;
    size_t few = adds_workers ? FEW_WORKERS : FEW_TASKS;
    size_t many = adds_workers ? MANY_WORKERS : MANY_TASKS;
    double with_few =
        microseconds_a_task(workload, adds_workers ? MANY_TASKS : FEW_TASKS, FEW_WORKERS);
    double with_many =
        microseconds_a_task(workload, MANY_TASKS, adds_workers ? MANY_WORKERS : FEW_WORKERS);
    printf("%s: %.2f us a task with %zu, %.2f us with %zu; ratio %.2f\n", workload->name, with_few,
           few, with_many, many, with_many / with_few);
    fflush(stdout);
}

static const struct workload *workload_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(workloads); i++)
        if (strcmp(workloads[i].name, name) == 0)
            return &workloads[i];
    errx(EXIT_USAGE, "there is no workload \"%s\"", name);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        measure(workload_named(argv[i]));
    for (size_t i = 0; argc == 1 && i < COUNT_OF(workloads); i++)
        measure(&workloads[i]);
    return EXIT_SUCCESS;
}
