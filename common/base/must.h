/*
 * Allocation that cannot fail: if memory runs out, the process prints a message and aborts. This is
 * for Treadle's own programs. The client library runs in a user's program, so code that is linked
 * into it must return an error instead.
 */
#pragma once

#include "common/base/base.h"

#include <stdlib.h>

_Noreturn void out_of_memory(void);

/* Wraps an operation that can fail only for lack of memory: `must(vec_push(&vec, item))`. */
static inline void must(bool succeeded)
{
    if (!succeeded)
        out_of_memory();
}

/* Returns zeroed memory, which the caller frees. The result is never NULL, even for size 0. */
static inline void *must_alloc(size_t size)
{
    void *memory = calloc(1, size ? size : 1);
    must(memory != NULL);
    return memory;
}

/*
 * The same, for records that come and go with every task. glibc's calloc() passes by its cache of
 * freed blocks, and a compiler would turn malloc() and memset() into that.
 */
static inline void *must_alloc_record(size_t size)
{
    void *memory = malloc(size);
    must(memory != NULL);
    explicit_bzero(memory, size);
    return memory;
}

#define NEW(type) ((type *)must_alloc_record(sizeof(type)))

/* Like strdup() and asprintf(). The caller frees the result. */
char *must_copy_text(const char *text);
char *must_format(const char *format, ...) PRINTF_LIKE(1);

/* Returns a copy, which the caller frees with span_free(). An empty copy allocates nothing. */
struct span must_copy(struct span bytes);

static inline void span_free(struct span bytes)
{
    free((void *)bytes.data);
}
