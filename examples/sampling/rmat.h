#ifndef SAMPLING_RMAT_H
#define SAMPLING_RMAT_H

#include "graph.h"

/* An R-MAT graph of 2^scale vertices and `edge_factor` times as many edges; always the same one. */
struct graph rmat_generate(unsigned scale, size_t edge_factor);

#endif
