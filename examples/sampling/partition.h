/* Divides the graph among the workers. A partition has the edges out of the vertices it owns. */
#ifndef SAMPLING_PARTITION_H
#define SAMPLING_PARTITION_H

#include "graph.h"

#include <treadle/treadle.h>

struct partition {
    const char *worker;
    treadle_future *offsets;
    treadle_future *targets;
};

/*
 * Puts one partition on each of the cluster's workers, and waits until they have arrived. Returns
 * an array of the partitions, which borrows the workers' names from `cluster`.
 */
struct partition *partitions_upload(treadle_client *client, const treadle_cluster *cluster,
                                    const struct graph *graph);

/* Releases the partitions' buffers, and frees the array. */
void partitions_release(treadle_client *client, struct partition *partitions, size_t count);

#endif
