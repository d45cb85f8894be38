/* Generates an R-MAT graph: a random graph in which a few vertices have most of the edges. */
#ifndef SAMPLING_RMAT_H
#define SAMPLING_RMAT_H

#include "graph.h"

/*
 * Returns a graph of 2^scale vertices and `edge_factor` times as many edges. The same arguments
 * always give the same graph. The caller frees its `edges.items`.
 */
struct graph rmat_generate(unsigned scale, size_t edge_factor);

#endif
