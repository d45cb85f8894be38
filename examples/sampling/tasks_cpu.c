/* The CPU version of sample_hop, which protocol.h describes. */
#include "tasks.h"

#include <string.h>

/* Marks a row as visited. Returns true if it had not been visited before. */
static bool visit(uint32_t *visited, uint32_t row)
{
    uint32_t bit = 1U << row % 32;
    bool is_first = !(visited[row / 32] & bit);
    visited[row / 32] |= bit;
    return is_first;
}

/* Draws the edges of each distinct vertex in the frontier, and returns their total. */
static size_t sample_frontier(treadle_call *call, const struct hop *hop)
{
    size_t edge_count = 0;
    memset(hop->visited, 0, hop->visited_size);
    for (size_t input = INPUT_PIECES; input < treadle_input_count(call); input++) {
        size_t size = 0;
        const uint32_t *piece = treadle_input(call, input, &size);
        for (size_t i = 0; i < size / sizeof *piece; i++)
            if (visit(hop->visited, row_of(piece[i], hop->partition_count)))
                edge_count += draw_edges(hop, piece[i], hop->edges + edge_count);
    }
    return edge_count;
}

/* Copies each sampled edge's target into the output for the partition that owns the target. */
static treadle_status forward_targets(treadle_call *call, const struct hop *hop, size_t edge_count)
{
    size_t counts[MAX_PARTITIONS] = {0};
    for (size_t i = 0; i < edge_count; i++)
        counts[owner_of(hop->edges[i].target, hop->partition_count)]++;

    uint32_t *cursors[MAX_PARTITIONS];
    for (uint32_t owner = 0; owner < hop->partition_count; owner++) {
        if (counts[owner] == 0)
            continue;
        cursors[owner] =
            treadle_output(call, OUTPUT_PIECES + owner, counts[owner] * sizeof(uint32_t));
        if (!cursors[owner])
            return TREADLE_FAILED;
    }

    for (size_t i = 0; i < edge_count; i++) {
        uint32_t target = hop->edges[i].target;
        *cursors[owner_of(target, hop->partition_count)]++ = target;
    }
    return TREADLE_OK;
}

TREADLE_CPU(sample_hop, call)
{
    struct hop hop;
    treadle_status status = hop_prepare(call, &hop);
    if (status != TREADLE_OK || !hop.edges)
        return status;

    size_t edge_count = sample_frontier(call, &hop);
    status = treadle_shrink(call, OUTPUT_EDGES, edge_count * sizeof *hop.edges);
    if (status != TREADLE_OK || hop.is_last)
        return status;
    return forward_targets(call, &hop, edge_count);
}
