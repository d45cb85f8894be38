/* What the CPU and CUDA versions of sample_hop share, so that they draw the same sample. */
#ifndef SAMPLING_TASKS_H
#define SAMPLING_TASKS_H

#include "protocol.h"

#include <stdbool.h>
#include <treadle/task.h>

/* The state of one call. In the CUDA version, the pointers are to GPU memory. */
struct hop {
    uint32_t number; /* counted from 0 */
    uint32_t partition_count;
    bool is_last;
    const uint32_t *offsets; /* row r's neighbours are targets[offsets[r]] up to offsets[r + 1] */
    const uint32_t *targets;
    uint32_t *visited; /* scratch memory: a bit for each row, to skip duplicates in the frontier */
    size_t visited_size;
    struct edge *edges; /* the output, sized for the worst case; NULL if there is nothing to draw */
    size_t max_edges;
};

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Reads the call's arguments and inputs, and allocates `visited` and `edges` unless there is
 * nothing to draw. The caller must clear `visited`.
 */
treadle_status hop_prepare(treadle_call *call, struct hop *hop);

#ifdef __cplusplus
}
#endif

/* Returns how many edges the hop draws from a row: the fan-out, or all if there are fewer. */
static inline HOST_DEVICE uint32_t count_draws(const struct hop *hop, uint32_t row)
{
    uint32_t degree = hop->offsets[row + 1] - hop->offsets[row];
    uint32_t fan_out = fan_out_of(hop->number);
    return degree < fan_out ? degree : fan_out;
}

/*
 * Chooses `count` distinct numbers below `bound` by Floyd's algorithm. Every set is equally likely.
 */
static inline HOST_DEVICE void choose(uint64_t key, uint32_t count, uint32_t bound,
                                      uint32_t *chosen)
{
    for (uint32_t i = 0; i < count; i++) {
        uint32_t highest = bound - count + i;
        uint32_t pick = random_below(key, i, highest + 1);
        bool is_taken = false;
        for (uint32_t earlier = 0; earlier < i; earlier++)
            is_taken |= chosen[earlier] == pick;
        chosen[i] = is_taken ? highest : pick;
    }
}

/* Draws a vertex's edges into `edges`, and returns their number, which equals count_draws(). */
static inline HOST_DEVICE uint32_t draw_edges(const struct hop *hop, uint32_t vertex,
                                              struct edge *edges)
{
    uint32_t row = row_of(vertex, hop->partition_count);
    const uint32_t *neighbours = hop->targets + hop->offsets[row];
    uint32_t degree = hop->offsets[row + 1] - hop->offsets[row];
    uint32_t count = count_draws(hop, row);

    uint32_t chosen[MAX_FAN_OUT];
    if (count < degree)
        choose((uint64_t)hop->number << 32 | vertex, count, degree, chosen);
    for (uint32_t i = 0; i < count; i++) {
        edges[i].source = vertex;
        edges[i].target = neighbours[count < degree ? chosen[i] : i];
    }
    return count;
}

#endif
