/* Checks a sample on the client. */
#ifndef SAMPLING_CHECK_H
#define SAMPLING_CHECK_H

#include "sample.h"

/* Exits with a message unless `sample` is a valid sample of `graph` that starts from `seeds`. */
void check_sample(const struct sample *sample, const struct graph *graph,
                  const struct vertex_list *seeds);

/* Returns a checksum of which edges each hop has, and how often. Their order does not affect it. */
uint64_t checksum_sample(const struct sample *sample);

#endif
