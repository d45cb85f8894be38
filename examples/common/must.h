/*
 * Error handling for the examples. After any error, an example prints it and exits with status 1.
 */
#ifndef COMMON_MUST_H
#define COMMON_MUST_H

#include <err.h>
#include <stdlib.h>
#include <treadle/treadle.h>

/* Exits with Treadle's error message unless a call has succeeded. */
static inline void must(treadle_status status)
{
    if (status != TREADLE_OK)
        errx(EXIT_FAILURE, "%s", treadle_error());
}

/* Allocates a zeroed array, which the caller frees. Even an empty array is not NULL. */
static inline void *must_allocate(size_t count, size_t size)
{
    void *array = calloc(count ? count : 1, size);
    if (!array)
        errx(EXIT_FAILURE, "out of memory for %zu elements of %zu bytes", count, size);
    return array;
}

/* Changes the length of an array, as realloc() does. New elements are not zeroed. */
static inline void *must_resize(void *array, size_t count, size_t size)
{
    array = reallocarray(array, count ? count : 1, size);
    if (!array)
        errx(EXIT_FAILURE, "out of memory for %zu elements of %zu bytes", count, size);
    return array;
}

#endif
