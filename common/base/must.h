/*
 * Allocation for the daemons, which end with a message when the heap runs out. Code that is linked
 * into the client library must not use these.
 */
#pragma once

#include "common/base/base.h"

#include <stdlib.h>

_Noreturn void out_of_memory(void);

/* For an operation that can fail only for want of memory. */
static inline void must(bool succeeded)
{
    if (!succeeded)
        out_of_memory();
}

/* Zeroed, and never NULL. */
static inline void *must_alloc(size_t size)
{
    void *memory = calloc(1, size ? size : 1);
    must(memory != NULL);
    return memory;
}

#define NEW(type) ((type *)must_alloc(sizeof(type)))

char *must_copy_text(const char *text);
char *must_format(const char *format, ...) PRINTF_LIKE(1);

/* A copy that the caller frees with span_free(). An empty one costs nothing. */
struct span must_copy(struct span bytes);

static inline void span_free(struct span bytes)
{
    free((void *)bytes.data);
}
