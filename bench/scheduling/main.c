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

struct size {
    size_t tasks, workers, cores; /* the last are each worker's */
};

/* The two sizes that a workload is run at. */
struct growth {
    const char *what;
    size_t few, many; /* of that */
    struct size small, large;
};

static const struct growth more_tasks = {"tasks", 10000, 100000, {10000, 10, 16}, {100000, 10, 16}};
static const struct growth more_workers = {
    "workers", 10, 1000, {100000, 10, 16}, {100000, 1000, 16}};
static const struct growth more_cores = {"cores", 16, 256, {100000, 10, 16}, {100000, 10, 256}};

struct workload {
    const char *name;
    void (*run)(struct cluster *cluster, size_t count);
    const struct growth *growth;
};

static const struct workload workloads[] = {
    {"plain", run_plain, &more_tasks},
    {"functions", run_functions, &more_tasks},
    {"names", run_names, &more_tasks},
    {"needs", run_needs, &more_tasks},
    {"needs-resource", run_needs_resource, &more_tasks},
    {"needs-host", run_needs_host, &more_tasks},
    {"needs-lacking", run_needs_lacking, &more_tasks},
    {"needs-one-worker", run_needs_one_worker, &more_tasks},
    {"needs-names", run_needs_names, &more_tasks},
    {"clients", run_clients, &more_tasks},
    {"clients-host", run_clients_host, &more_tasks},
    {"jobs", run_jobs, &more_tasks},
    {"jobs-host", run_jobs_host, &more_tasks},
    {"workers", run_plain, &more_workers},
    {"workers-names", run_names, &more_workers},
    {"workers-retries", run_retries, &more_workers},
    {"workers-visits", run_visits, &more_workers},
    {"workers-needs", run_needs, &more_workers},
    {"workers-resource", run_needs_resource, &more_workers},
    {"workers-host", run_needs_host, &more_workers},
    {"workers-clients", run_clients, &more_workers},
    {"cores", run_cpu_tasks, &more_cores},
    {"cores-mixed", run_cpu_tasks_mixed, &more_cores},
};

/* ---- Measuring ---- */

static double cpu_seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double time_round(const struct workload *workload, struct size size)
{
    struct cluster *cluster = cluster_create();
    struct msg_join join = choosing_join();
    join.memory_limit = MEMORY_LIMIT;
    join.cpus = size.cores;
    for (size_t i = 0; i < size.workers; i++)
        cluster_add_worker(cluster, join);

    double start = cpu_seconds_now();
    workload->run(cluster, size.tasks);
    double seconds = cpu_seconds_now() - start;

    if (cluster_success_count(cluster) != size.tasks)
        errx(EXIT_FAILURE, "%s: %zu of %zu tasks have succeeded", workload->name,
             cluster_success_count(cluster), size.tasks);
    cluster_destroy(cluster);
    return seconds;
}

static double microseconds_a_task(const struct workload *workload, struct size size)
{
    double seconds[ROUNDS];
    for (size_t i = 0; i < ROUNDS; i++)
        seconds[i] = time_round(workload, size);
    return median(seconds, ROUNDS) / (double)size.tasks * 1e6;
}

static void measure(const struct workload *workload)
{
    const struct growth *growth = workload->growth;
    double with_few = microseconds_a_task(workload, growth->small);
    double with_many = microseconds_a_task(workload, growth->large);
    printf("%s: %.2f us a task with %zu %s, %.2f us with %zu; ratio %.2f\n", workload->name,
           with_few, growth->few, growth->what, with_many, growth->many, with_many / with_few);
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
