/*
 * Two-hop neighbour sampling, as in training a graph neural network, on a Treadle cluster.
 *
 * To learn Treadle, read on in this order:
 *
 *   protocol.h      the task's inputs and outputs
 *   partition.c     putting buffers on chosen workers
 *   sample.c        submitting a graph of tasks, and fetching its results
 *   tasks*          the plugin: one task function, in a CPU and a CUDA version
 */
#include "check.h"
#include "edge_file.h"
#include "must.h"
#include "options.h"
#include "rmat.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>

enum {
    WORKER_TIMEOUT_MS = 60 * 1000
};

/* The plugin lies beside this program. Treadle ships it to the workers. */
static treadle_function *load_function(treadle_client *client, const char *name)
{
    char program[PATH_MAX], plugin[PATH_MAX + sizeof ".so"];
    if (!realpath("/proc/self/exe", program))
        err(EXIT_FAILURE, "/proc/self/exe");
    snprintf(plugin, sizeof plugin, "%s.so", program);

    treadle_function *function;
    must(treadle_load(client, plugin, name, &function));
    return function;
}

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int compare_times(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(double *times, size_t count)
{
    qsort(times, count, sizeof *times, compare_times);
    return (times[(count - 1) / 2] + times[count / 2]) / 2;
}

/* Times each run from seeds in the client's memory to edges in it. */
static void run(const struct sampler *sampler, const struct graph *graph,
                const struct vertex_list *seeds, size_t repeat_count)
{
    struct sample sample = {0};
    double *times = must_allocate(1 + repeat_count, sizeof *times);
    uint64_t checksum = 0;
    for (size_t i = 0; i <= repeat_count; i++) {
        double start = now_ms();
        sample_draw(sampler, seeds, &sample);
        times[i] = now_ms() - start;
        if (i == 0)
            checksum = checksum_sample(&sample);
        else if (checksum_sample(&sample) != checksum)
            errx(EXIT_FAILURE, "wrong sample: repeat %zu differs from the first run", i);
    }

    printf("time: first run %.2f ms", times[0]);
    if (repeat_count > 0)
        printf(", median of %zu more %.2f ms", repeat_count, median(times + 1, repeat_count));
    printf("\n");

    check_sample(&sample, graph, seeds);
    printf("checked: %zu + %zu edges from %zu seeds, checksum %016" PRIx64 "\n",
           sample.hops[0].count, sample.hops[1].count, seeds->count, checksum);
    sample_free(&sample);
    free(times);
}

static void print_workers(const treadle_cluster *cluster)
{
    printf("workers:");
    for (size_t i = 0; i < cluster->worker_count; i++) {
        const treadle_worker_info *worker = cluster->workers[i];
        printf("%s %s (%s)", i > 0 ? "," : "", worker->name, worker->device);
    }
    printf("\n");
}

/* Takes a new snapshot, to see the links that the runs have opened. */
static void print_links(treadle_client *client)
{
    treadle_cluster *cluster;
    must(treadle_inspect(client, 0, TREADLE_FOREVER, &cluster));
    for (size_t i = 0; i < cluster->link_count; i++) {
        const treadle_link_info *link = cluster->links[i];
        printf("link: %s -> %s: %s (%s)\n", link->from, link->to, link->transport, link->detail);
    }
    treadle_cluster_free(cluster);
}

int main(int argc, char **argv)
{
    struct options options = options_parse(argc, argv);
    setvbuf(stdout, NULL, _IOLBF, 0); /* a large graph takes a while: show each step in a log too */

    struct graph graph = options.path ? edge_file_read(options.path)
                                      : rmat_generate(options.scale, options.edge_factor);
    struct vertex_list seeds = graph_first_sources(&graph, options.seeds);
    printf("graph: %s, %zu vertices, %zu edges\n", options.path ? options.path : "R-MAT",
           graph.vertex_count, graph.edges.count);

    treadle_client *client;
    treadle_cluster *cluster;
    must(treadle_connect(NULL, &client));
    must(treadle_inspect(client, options.workers, WORKER_TIMEOUT_MS, &cluster));
    print_workers(cluster);

    struct sampler sampler = {.client = client, .sample_hop = load_function(client, "sample_hop")};
    sampler.partitions = partitions_upload(client, cluster, &graph);
    sampler.partition_count = (uint32_t)cluster->worker_count;
    run(&sampler, &graph, &seeds, options.repeat);
    print_links(client);

    partitions_release(client, sampler.partitions, sampler.partition_count);
    treadle_cluster_free(cluster);
    treadle_disconnect(client);
    free(seeds.items);
    free(graph.edges.items);
    return EXIT_SUCCESS;
}
