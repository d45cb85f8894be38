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
    size_t vertex_count; /* they are numbered from 0 */
    struct edge_list edges;
};

/* Makes room for `extra` more edges, and returns where they go. */
struct edge *edge_list_extend(struct edge_list *list, size_t extra);

/* Takes over the edges, and numbers their vertices by rank, so that sparse ids cost no memory. */
struct graph graph_from_edges(struct edge_list edges);

/* The distinct vertices among the sources of the first `edge_count` edges. */
struct vertex_list graph_first_sources(const struct graph *graph, size_t edge_count);

#endif
