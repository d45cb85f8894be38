/*
 * What the client and the plugin agree on: where vertices live, and how a task is called.
 *
 * There is one task function, sample_hop, which takes one hop in one partition.
 *
 *   arguments   "hop", counted from 0, and "partitions"
 *   inputs      the partition's CSR, then the pieces of its frontier, where vertices may repeat
 *   outputs     the sampled edges, then, if asked for, their targets: a piece for each partition
 */
#ifndef SAMPLING_PROTOCOL_H
#define SAMPLING_PROTOCOL_H

#include "../common/random.h"

enum {
    INPUT_OFFSETS,
    INPUT_TARGETS,
    INPUT_PIECES
};
enum {
    OUTPUT_EDGES,
    OUTPUT_PIECES
};

enum {
    HOP_COUNT = 2,
    MAX_FAN_OUT = 25,
    MAX_PARTITIONS = 1024
};

struct edge {
    uint32_t source;
    uint32_t target;
};

static inline HOST_DEVICE uint32_t fan_out_of(uint32_t hop)
{
    return hop == 0 ? 10 : MAX_FAN_OUT;
}

/* A vertex's row in its owner's CSR. */
static inline HOST_DEVICE uint32_t row_of(uint32_t vertex, uint32_t partition_count)
{
    return vertex / partition_count;
}

/*
 * The vertices that share a row are dealt one to each partition, starting from a random one. A
 * plain remainder would not do: three in four of R-MAT's edges leave an even vertex.
 */
static inline HOST_DEVICE uint32_t owner_of(uint32_t vertex, uint32_t partition_count)
{
    uint32_t start = (uint32_t)(scramble(row_of(vertex, partition_count)) >> 33);
    return (start + vertex % partition_count) % partition_count;
}

#endif
