/* R-MAT places an edge by narrowing the adjacency matrix down, a random quadrant at a time. */
#include "rmat.h"

/* The quadrants' chances are .57, .19, .19 and .05. These are their running sums, out of 2^16. */
enum {
    A = 65536 * 57 / 100,
    AB = 65536 * 76 / 100,
    ABC = 65536 * 95 / 100
};

static struct edge place_edge(uint64_t number, unsigned scale)
{
    struct edge edge = {0, 0};
    uint64_t bits = 0;
    for (unsigned level = 0; level < scale; level++) {
        /* The top bit keeps these keys apart from the sampler's. */
        bits = level % 4 == 0 ? random_bits(1ULL << 63 | number, level) : bits >> 16;
        uint16_t roll = (uint16_t)bits;
        uint32_t quadrant = (roll >= A) + (roll >= AB) + (roll >= ABC);
        edge.source = edge.source << 1 | quadrant >> 1;
        edge.target = edge.target << 1 | (quadrant & 1);
    }
    return edge;
}

struct graph rmat_generate(unsigned scale, size_t edge_factor)
{
    struct graph graph = {.vertex_count = (size_t)1 << scale};
    struct edge *edges = edge_list_extend(&graph.edges, edge_factor << scale);
#pragma omp parallel for
    for (size_t i = 0; i < graph.edges.count; i++)
        edges[i] = place_edge(i, scale);
    return graph;
}
