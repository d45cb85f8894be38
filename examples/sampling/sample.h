#ifndef SAMPLING_SAMPLE_H
#define SAMPLING_SAMPLE_H

#include "partition.h"

struct sampler {
    treadle_client *client;
    treadle_function *sample_hop;
    struct partition *partitions;
    uint32_t partition_count;
};

struct sample {
    struct edge_list hops[HOP_COUNT];
};

/* Draws a sample on the cluster. `sample` is zeroed, or an earlier one, whose memory is reused. */
void sample_draw(const struct sampler *sampler, const struct vertex_list *seeds,
                 struct sample *sample);

void sample_free(struct sample *sample);

#endif
