/* The client's own memory: on GPU 0 if that is wanted and there is one, else on the host. */
#ifndef FETCH_MEMORY_H
#define FETCH_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

struct memory {
    void *data;
    bool is_gpu;
};

struct memory memory_allocate(size_t size, bool wants_gpu);
void memory_free(struct memory memory);

/* Copies the first `size` bytes to host memory, and zeroes them. */
void memory_take(struct memory memory, void *to, size_t size);

#endif
