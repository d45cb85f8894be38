/* The entry point that each fuzz target defines, and helpers that all of them may use. */
#pragma once

#include "common/base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* libFuzzer calls this with each input. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Aborts unless the condition holds, which makes libFuzzer save the input. */
#define insist(condition)                                                             \
    do {                                                                              \
        if (!(condition)) {                                                           \
            fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition); \
            abort();                                                                  \
        }                                                                             \
    } while (0)

/* A failure must have a status and a message. */
static inline void insist_explained(const struct error *err)
{
    insist(err->status != TREADLE_OK && strlen(err->message) > 0);
}

/* Returns the path of a file in memory, which holds these bytes until the next call. */
static inline const char *as_file(const uint8_t *data, size_t size)
{
    static int fd;
    static char path[32];
    if (!*path) {
        fd = memfd_create("input", MFD_CLOEXEC);
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    }
    insist(ftruncate(fd, 0) == 0 && pwrite(fd, data, size, 0) == (ssize_t)size);
    return path;
}
