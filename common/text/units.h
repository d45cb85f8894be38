/*
 * Parses and formats sizes, durations, counts and booleans as people write them. The results do not
 * depend on the locale. A parser that fails sets TREADLE_INVALID, with a message that quotes the
 * text, and leaves its output unchanged.
 */
#pragma once

#include "common/base/error.h"

/* Either a number of bytes, or a share of some total that is not known yet. */
struct amount {
    uint64_t bytes;
    double fraction; /* from 0 to 1; if it is not 0, `bytes` is ignored */
};

/* Returns the amount in bytes, given the total that a share refers to. */
static inline uint64_t amount_of(struct amount amount, uint64_t total)
{
    return amount.fraction > 0 ? (uint64_t)(amount.fraction * (double)total) : amount.bytes;
}

static inline double in_seconds(uint64_t nanoseconds)
{
    return (double)nanoseconds / SECOND;
}

/* Accepts "512" (bytes), "4GB" (powers of 1000), "4 GiB" or "1.5g" (powers of 1024), and "80%". */
bool parse_amount(const char *text, struct amount *amount, struct error *err);

/* Accepts the same but for a percentage, as a task's size must mean the same on every worker. */
bool parse_bytes(const char *text, uint64_t *bytes, struct error *err);

/* Accepts "100us", "250ms", "10s", "1.5m", "2h", "1d", "10" (seconds), and "never" (NEVER). */
bool parse_duration(const char *text, uint64_t *duration, struct error *err);

/* Accepts a whole number in decimal, with no unit. */
bool parse_count(const char *text, uint64_t *count, struct error *err);

/* Accepts "true", "yes", "y", "on" and "1", and their opposites. */
bool parse_boolean(const char *text, bool *value, struct error *err);

/* A string that is returned by value, so that `format_size(n).text` can be passed to printf(). */
struct short_text {
    char text[32];
};

/* These functions round to one decimal place, as in "1.5 GiB" and "250 ms". */
struct short_text format_size(uint64_t bytes);
struct short_text format_duration(uint64_t duration);
