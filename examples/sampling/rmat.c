/*
 * R-MAT places an edge by choosing a random quadrant of the adjacency matrix, then a quadrant of
 * that quadrant, and so on. Each choice gives one bit of the source and one bit of the target.
 */
#include "rmat.h"

/* The quadrants' chances are .57, .19, .19 and .05. These are their running sums, out of 2^16. */
enum {
    FIRST_QUADRANT_END = 65536 * 57 / 100,
    SECOND_QUADRANT_END = 65536 * 76 / 100,
    THIRD_QUADRANT_END = 65536 * 95 / 100
};

static struct edge place_edge(uint64_t number, unsigned scale)
{
    struct edge edge = {0, 0};
    uint64_t bits = 0;
    for (unsigned level = 0; level < scale; level++) {
        /* One draw serves four levels. The top bit keeps its key apart from the sampler's keys. */
        if (level % 4 == 0)
            bits = random_bits(1ULL << 63 | number, level);
        else
            bits >>= 16;
        uint16_t roll = (uint16_t)bits;
        /* Counting the ends that the roll has passed avoids branches that cannot be predicted. */
        uint32_t quadrant = (roll >= FIRST_QUADRANT_END) + (roll >= SECOND_QUADRANT_END) +
                            (roll >= THIRD_QUADRANT_END);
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
