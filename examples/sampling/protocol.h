/*
 * What the client and the plugin agree on: where vertices live, and how the task is called.
 *
 * A partition is stored as compressed sparse rows (a CSR), in two buffers. `targets` lists the
 * neighbours of one vertex after another, and `offsets` says where each vertex's row of them
 * starts.
 *
 * There is one task function, sample_hop, which takes one hop in one partition:
 *
 *   arguments   "hop", counted from 0, and "partitions", the number of partitions
 *   inputs      the CSR, and then the pieces of the partition's frontier, which are arrays of
 *               vertices and may have duplicates
 *   outputs     the sampled edges; and then, but for the last hop, their targets, as one piece
 *               of the next frontier for each partition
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

/* Returns the most edges that a hop draws from one vertex. */
static inline HOST_DEVICE uint32_t fan_out_of(uint32_t hop)
{
    return hop == 0 ? 10 : MAX_FAN_OUT;
}

/* Returns a vertex's row in its owner's CSR. */
static inline HOST_DEVICE uint32_t row_of(uint32_t vertex, uint32_t partition_count)
{
    return vertex / partition_count;
}

/*
 * Returns the partition that owns a vertex. The vertices that share a row number go one to each
 * partition, starting from a random partition. A plain remainder would be unbalanced, because three
 * in four of R-MAT's edges leave an even vertex.
 */
static inline HOST_DEVICE uint32_t owner_of(uint32_t vertex, uint32_t partition_count)
{
    uint32_t start = (uint32_t)(scramble(row_of(vertex, partition_count)) >> 33);
    return (start + vertex % partition_count) % partition_count;
}

#endif
