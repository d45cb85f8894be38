/* Standard output or standard error, as a buffered destination for what a job's commands print. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"

#include <signal.h>
#include <sys/types.h>

struct sink {
    int fd;
    const volatile sig_atomic_t *is_interrupted;
    bool is_file;       /* a regular file, which can be truncated and never blocks for a reader */
    off_t initial_size; /* of that file */
    uint64_t written_size;
    struct bytes unwritten;
    int write_errno; /* of the first write that failed, after which nothing is written; or 0 */
};

/*
 * Returns a sink on `fd`, which the caller ends with sink_close(). Once a signal handler has set
 * `*is_interrupted`, the sink gives up on a reader that keeps it waiting.
 */
struct sink sink_open(int fd, const volatile sig_atomic_t *is_interrupted);

/* Copies text into the sink's buffer. */
void sink_add(struct sink *sink, struct span text);

/* Waits until all that has been added is written, or is lost because a write has failed. */
void sink_flush(struct sink *sink);

/*
 * Takes back all that has been added, and returns whether it could. That is possible only in a
 * regular file to which nothing else has written.
 */
bool sink_rewind(struct sink *sink);

/* Whether a write has failed, as on a full disk. A reader that has left does not count. */
bool sink_is_unwritable(const struct sink *sink);

/* Flushes and frees the sink, but leaves the descriptor open. Fails if any text has been lost. */
bool sink_close(struct sink *sink, struct error *err);
