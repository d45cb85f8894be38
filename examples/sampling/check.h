#ifndef SAMPLING_CHECK_H
#define SAMPLING_CHECK_H

#include "sample.h"

/* Exits, saying what is wrong, unless this is a sample of that graph from those seeds. */
void check_sample(const struct sample *sample, const struct graph *graph,
                  const struct vertex_list *seeds);

/* Depends on which edges each hop has, and how often, but not on their order. */
uint64_t checksum_sample(const struct sample *sample);

#endif
