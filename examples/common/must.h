/* An example has nothing to do after an error but say so, and exit with status 1. */
#ifndef COMMON_MUST_H
#define COMMON_MUST_H

#include <err.h>
#include <stdlib.h>
#include <treadle/treadle.h>

static inline void must(treadle_status status)
{
    if (status != TREADLE_OK)
        errx(EXIT_FAILURE, "%s", treadle_error());
}

/* Zeroed, and not NULL even when empty. */
static inline void *must_allocate(size_t count, size_t size)
{
    void *array = calloc(count ? count : 1, size);
    if (!array)
        errx(EXIT_FAILURE, "out of memory for %zu elements of %zu bytes", count, size);
    return array;
}

static inline void *must_resize(void *array, size_t count, size_t size)
{
    array = reallocarray(array, count ? count : 1, size);
    if (!array)
        errx(EXIT_FAILURE, "out of memory for %zu elements of %zu bytes", count, size);
    return array;
}

#endif
