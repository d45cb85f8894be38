/* The part of the graph that one worker holds: the edges out of the vertices that it owns. */
#ifndef SAMPLING_PARTITION_H
#define SAMPLING_PARTITION_H

#include "graph.h"

#include <treadle/treadle.h>

struct partition {
    const char *worker;
    treadle_future *offsets;
    treadle_future *targets;
};

/* Puts a CSR on each worker. The result borrows the workers' names from `cluster`. */
struct partition *partitions_upload(treadle_client *client, const treadle_cluster *cluster,
                                    const struct graph *graph);

void partitions_release(treadle_client *client, struct partition *partitions, size_t count);

#endif
