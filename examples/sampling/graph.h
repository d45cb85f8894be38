/* A directed graph in the client's memory. It may have loops and parallel edges. */
#ifndef SAMPLING_GRAPH_H
#define SAMPLING_GRAPH_H

#include "protocol.h"

#include <stddef.h>

#define MAX_VERTEX_ID UINT32_MAX
#define MAX_EDGES UINT32_MAX

struct edge_list {
    struct edge *items;
    size_t count;
    size_t capacity;
};

struct vertex_list {
    uint32_t *items;
    size_t count;
};

struct graph {
    size_t vertex_count; /* vertices are numbered from 0 */
    struct edge_list edges;
};

/* Lengthens the list by `extra` edges, and returns the first of them for the caller to fill in. */
struct edge *edge_list_extend(struct edge_list *list, size_t extra);

/*
 * Makes a graph that takes over `edges`. The vertices are renumbered from 0 in the order of their
 * ids, so that gaps between ids cost no memory.
 */
struct graph graph_from_edges(struct edge_list edges);

/* Returns the distinct sources of the first `edge_count` edges. The caller frees its `items`. */
struct vertex_list graph_first_sources(const struct graph *graph, size_t edge_count);

#endif
