/* The sampling example's command line. The help text in options.c explains each option. */
#ifndef SAMPLING_OPTIONS_H
#define SAMPLING_OPTIONS_H

#include <stddef.h>

struct options {
    const char *path; /* an edge list to read, or NULL to generate an R-MAT graph */
    unsigned scale;
    size_t edge_factor;
    size_t seeds;
    size_t workers;
    size_t repeat;
};

/* Reads the command line. Exits after --help, and with status 2 after a mistake. */
struct options options_parse(int argc, char **argv);

#endif
