/* Sizes, durations, counts and words, as people write them, in any locale. */
#pragma once

#include "common/base/error.h"

/* A number of bytes, or a share of something whose size is known only later. */
struct amount {
    uint64_t bytes;
    double fraction; /* used instead if it is not 0 */
};

static inline uint64_t amount_of(struct amount amount, uint64_t whole)
{
    return amount.fraction > 0 ? (uint64_t)(amount.fraction * (double)whole) : amount.bytes;
}

static inline double in_seconds(uint64_t time)
{
    return (double)time / SECOND;
}

/* Whether two words are the same but for ASCII case, and for '_' in place of '-'. */
bool word_equal(const char *a, const char *b);

/* "512", "4GB" (powers of 1000), "4 GiB" and "4g" (powers of 1024), "1.5G", or "80%". */
bool parse_amount(const char *text, struct amount *amount, struct error *err);

/* "100us", "250ms", "10s", "1.5m", "2h", "never" (NEVER), or a bare number of seconds. */
bool parse_duration(const char *text, uint64_t *duration, struct error *err);

/* A whole number, in decimal. */
bool parse_count(const char *text, uint64_t *count, struct error *err);

/* "true", "yes", "y", "on" or "1", and their opposites. */
bool parse_boolean(const char *text, bool *value, struct error *err);

/* Short text returned by value, for use inside a printf: format_size(n).text. */
struct short_text {
    char text[32];
};

struct short_text format_size(uint64_t bytes);        /* "1.5 GiB" */
struct short_text format_duration(uint64_t duration); /* "250 ms" */

/* Adds to the text in a buffer, as much as fits. */
void append_text(char *text, size_t capacity, const char *format, ...) PRINTF_LIKE(3);
