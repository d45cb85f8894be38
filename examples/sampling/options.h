#ifndef SAMPLING_OPTIONS_H
#define SAMPLING_OPTIONS_H

#include <stddef.h>

struct options {
    const char *path; /* of an edge list, or NULL for R-MAT */
    unsigned scale;
    size_t edge_factor;
    size_t seeds;
    size_t workers;
    size_t repeat;
};

/* Exits after --help, and with status 2 after a mistake. */
struct options options_parse(int argc, char **argv);

#endif
