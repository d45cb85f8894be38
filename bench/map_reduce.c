/*
 * map_reduce PLUGIN WIDTH
 *
 * Reports the peak memory of two new workers that make WIDTH buffers of 1 MiB, and add them up in
 * pairs. The graph is submitted breadth first, which is the worst order in which to run it.
 */
#include "bench/tree.h"

#include <math.h>
#include <stdio.h>

enum {
    MAP_SIZE = 1 << 20
};

int main(int argc, char **argv)
{
    size_t width = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    if (width == 0)
        errx(EXIT_USAGE, "usage: map_reduce PLUGIN WIDTH");
    treadle_client *client = connect_to_workers(2);
    struct tree tree = {
        .add = load(client, argv[1], "add"), .leaf_count = width, .value_size = MAP_SIZE};

    double start = seconds_now();
    expect_words(client, tree_submit(client, tree), MAP_SIZE, sum_below(width));
    printf("time: %.2f s\n", seconds_now() - start);

    treadle_cluster *cluster;
    check(treadle_inspect(client, 0, TREADLE_FOREVER, &cluster));
    uint64_t peak = 0;
    for (size_t i = 0; i < cluster->worker_count; i++)
        peak += cluster->workers[i]->peak_bytes;
    /* Depth first, a worker holds a value for each level of its half, and the pair being added. */
    printf("sum of peaks: %.0f MiB (floor: depth first, %.0f MiB; breadth first takes %zu MiB)\n",
           (double)peak / MAP_SIZE, 2 * (floor(log2((double)width / 2)) + 2), width);
    treadle_cluster_free(cluster);
    treadle_disconnect(client);
    return EXIT_SUCCESS;
}
