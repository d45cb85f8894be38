/* The array that the client fetches into, which is in either GPU memory or host memory. */
#ifndef FETCH_MEMORY_H
#define FETCH_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

struct memory {
    void *data;
    bool is_gpu;
};

/* Allocates on GPU 0 if `wants_gpu` is set and there is a GPU, and otherwise in host memory. */
struct memory memory_allocate(size_t size, bool wants_gpu);
void memory_free(struct memory memory);

/*
 * Copies the first `size` bytes of `memory` to `to`, in host memory, and then zeroes the originals.
 */
void memory_read_and_clear(struct memory memory, void *to, size_t size);

#endif
