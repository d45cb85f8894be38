/* Standard output or standard error, as the place where tasks' output is written. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"

#include <signal.h>
#include <sys/types.h>

struct outlet {
    int fd;
    int problem; /* the errno of the first write that failed, after which it writes no more */
    const volatile sig_atomic_t *is_interrupted; /* once set, it hardly waits for a slow reader */
    off_t start;                                 /* its size at first, or -1 if it is not a file */
    uint64_t written;
    struct bytes unwritten;
};

struct outlet outlet_on(int fd, const volatile sig_atomic_t *is_interrupted);
void outlet_add(struct outlet *outlet, struct span text);
/* Waits until all that has been added is written, or lost. */
void outlet_flush(struct outlet *outlet);
/* Takes back all that was added. Only a file can do that, and only if nobody else has written it.
 */
bool outlet_rewind(struct outlet *outlet);
/* Flushes and frees it. The descriptor stays open. Fails if anything has been lost. */
bool outlet_end(struct outlet *outlet, struct error *err);

/* Such as a terminal, or /dev/null. */
bool outlet_is_device(int fd);
/* Whether standard output and standard error go to one terminal, pipe or file. */
bool outlets_are_one(void);
