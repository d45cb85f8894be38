/*
 * Two-hop neighbour sampling, as in training a graph neural network, on a Treadle cluster.
 *
 * The job starts from some seed vertices. The first hop draws up to 10 random edges out of each
 * seed, and the second draws up to 25 out of each vertex that the first has reached. The vertices
 * that a hop starts from are its frontier, and the limit on edges is its fan-out.
 *
 * Each worker holds one partition of the graph, and runs one task for each hop. That task draws the
 * edges of the vertices that its partition owns, and passes their targets on to the partitions that
 * own those. The client fetches the edges, and checks them against the graph.
 *
 * To learn Treadle, read on in this order:
 *
 *   protocol.h      the task's inputs and outputs
 *   partition.c     putting buffers on chosen workers
 *   sample.c        submitting a graph of tasks, and fetching its results
 *   tasks*          the plugin: one task function, in a CPU and a CUDA version
 */
#include "../common/program.h"
#include "../common/timing.h"
#include "check.h"
#include "edge_file.h"
#include "options.h"
#include "rmat.h"

#include <inttypes.h>

/*
 * Draws the same sample 1 + `repeat_count` times, prints the times, and checks the sample. A run's
 * time starts with the seeds in the client's memory, and ends with the edges there.
 */
static void time_and_check(const struct sampler *sampler, const struct graph *graph,
                           const struct vertex_list *seeds, size_t repeat_count)
{
    struct sample sample = {0};
    double *times = must_allocate(1 + repeat_count, sizeof *times);
    uint64_t checksum = 0;
    for (size_t i = 0; i <= repeat_count; i++) {
        double start = seconds_now();
        sample_draw(sampler, seeds, &sample);
        times[i] = seconds_now() - start;
        if (i == 0)
            checksum = checksum_sample(&sample);
        else if (checksum_sample(&sample) != checksum)
            errx(EXIT_FAILURE, "wrong sample: repeat %zu differs from the first run", i);
    }

    print_times("time", times, repeat_count);
    check_sample(&sample, graph, seeds);
    printf("checked: %zu + %zu edges from %zu seeds, checksum %016" PRIx64 "\n",
           sample.hops[0].count, sample.hops[1].count, seeds->count, checksum);
    sample_free(&sample);
    free(times);
}

int main(int argc, char **argv)
{
    struct options options = options_parse(argc, argv);
    /* A large graph takes a while, so print each line at once, even into a file. */
    setvbuf(stdout, NULL, _IOLBF, 0);

    struct graph graph = options.path ? edge_file_read(options.path)
                                      : rmat_generate(options.scale, options.edge_factor);
    struct vertex_list seeds = graph_first_sources(&graph, options.seeds);
    printf("graph: %s, %zu vertices, %zu edges\n", options.path ? options.path : "R-MAT",
           graph.vertex_count, graph.edges.count);

    treadle_cluster *cluster;
    treadle_client *client = connect_to_cluster(options.workers, &cluster);
    struct sampler sampler = {.client = client, .sample_hop = load_function(client, "sample_hop")};
    sampler.partitions = partitions_upload(client, cluster, &graph);
    sampler.partition_count = (uint32_t)cluster->worker_count;
    time_and_check(&sampler, &graph, &seeds, options.repeat);
    print_links(client);

    partitions_release(client, sampler.partitions, sampler.partition_count);
    treadle_cluster_free(cluster);
    treadle_disconnect(client);
    free(seeds.items);
    free(graph.edges.items);
    return EXIT_SUCCESS;
}
