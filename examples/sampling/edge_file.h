#ifndef SAMPLING_EDGE_FILE_H
#define SAMPLING_EDGE_FILE_H

#include "graph.h"

/* Reads a text file with an edge on each line, or exits naming the line and what is wrong there. */
struct graph edge_file_read(const char *path);

#endif
