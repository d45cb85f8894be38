/* Reads a graph from a file. */
#ifndef SAMPLING_EDGE_FILE_H
#define SAMPLING_EDGE_FILE_H

#include "graph.h"

/*
 * Reads a text file that has an edge on each line. If a line is wrong, the call exits with a
 * message that names it. The caller frees the graph's `edges.items`.
 */
struct graph edge_file_read(const char *path);

#endif
