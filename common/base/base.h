/* The small macros, types and functions that nearly every file uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The struct of type `type` whose field `member` is at `pointer`. */
#define CONTAINER_OF(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Marks a function whose parameter number `format_index`, from 1, is a printf format. */
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define MUST_USE __attribute__((warn_unused_result))

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

/* Durations are in nanoseconds. So are times, which are read from a monotonic clock. */
#define MICROSECOND ((uint64_t)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

/* A time that never comes, or a duration that never ends. */
#define NEVER UINT64_MAX

/* Stands for a duration that the program is to choose, as in the setting `spin: auto`. */
#define TIME_AUTO (NEVER - 1)

/* A read-only view of some bytes. A span does not own them, unless its holder says so. */
struct span {
    const void *data;
    size_t size;
};

static inline bool span_equal(struct span a, struct span b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* Drops the first `count` bytes from the view, which must have at least that many. */
static inline void span_skip(struct span *span, size_t count)
{
    span->data = (const char *)span->data + count;
    span->size -= count;
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t round_up(uint64_t value, uint64_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

static inline uint64_t saturating_add(uint64_t a, uint64_t b)
{
    return b > UINT64_MAX - a ? UINT64_MAX : a + b;
}

/* Returns the time that is `duration` after `now`, or NEVER if either argument is NEVER. */
static inline uint64_t time_after(uint64_t now, uint64_t duration)
{
    return saturating_add(now, duration);
}

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Whether [offset, offset + size) lies within [0, total), even if the sum would overflow. */
static inline bool range_fits(uint64_t offset, uint64_t size, uint64_t total)
{
    return offset <= total && size <= total - offset;
}
