/* Sizes, durations and booleans, as people write them. */
#pragma once

#include "common/error.h"

/* A number of bytes, or a share of something whose size is known only later. */
struct amount {
    uint64_t bytes;
    double fraction; /* used instead if it is not 0 */
};

static inline uint64_t amount_of(struct amount amount, uint64_t whole)
{
    return amount.fraction > 0 ? (uint64_t)(amount.fraction * (double)whole) : amount.bytes;
}

/* Short text returned by value, for use inside a printf: format_size(n).text. */
struct short_text {
    char text[32];
};

struct short_text format_size(uint64_t bytes);        /* "1.5 GiB" */
struct short_text format_duration(uint64_t duration); /* "250 ms" */
