/* Draws samples from a graph whose partitions are already on the workers. */
#ifndef SAMPLING_SAMPLE_H
#define SAMPLING_SAMPLE_H

#include "partition.h"

struct sampler {
    treadle_client *client;
    treadle_function *sample_hop;
    struct partition *partitions;
    uint32_t partition_count;
};

/* The edges that each hop has drawn. */
struct sample {
    struct edge_list hops[HOP_COUNT];
};

/*
 * Draws a sample on the cluster, and waits for it. `sample` must be zeroed, or hold an earlier
 * sample, whose memory is then reused. The caller frees it with sample_free().
 */
void sample_draw(const struct sampler *sampler, const struct vertex_list *seeds,
                 struct sample *sample);

void sample_free(struct sample *sample);

#endif
