/* What the scheduler and the worker have in common as Unix processes. */
#pragma once

#include "common/base/error.h"

/*
 * Sets up the process. Call it at the start of main(), before any thread exists. It:
 * - blocks SIGTERM and SIGINT, which a stop_watcher then handles;
 * - ignores SIGPIPE and SIGXFSZ, so that a failed write is an ordinary error;
 * - tunes malloc() so that it never stalls the loop;
 * - raises the soft limit on open files to the hard limit;
 * - starts to bound the size of the log file, as log_file.h describes.
 */
void daemon_prepare(void);

/*
 * Returns the soft limit on open files as it was before daemon_prepare() raised it. Users' commands
 * expect to run with that limit.
 */
uint64_t daemon_original_file_limit(void);

/*
 * Sets `description` to say how a child process ended: "killed by SIGSEGV (Segmentation fault)" if
 * `signal_number` is not 0, and otherwise "exited with status 3".
 */
void daemon_describe_exit(struct error *description, int code, int signal_number);
