/* What the scheduler and the worker have in common as processes. */
#pragma once

#include "common/config/settings.h"

#include <uv.h>

/* Writes timestamped lines to standard error. `name` must outlive the logger. */
struct logger daemon_logger(const char *name, const struct settings *settings);

/*
 * Call it before any thread starts. It ignores SIGPIPE and SIGXFSZ, lifts the soft limit on open
 * files, and holds SIGTERM and SIGINT back, so that the daemon ends cleanly whenever they come.
 */
void daemon_prepare(void);

/* The soft limit on open files before daemon_prepare(), which is what users' commands expect. */
uint64_t daemon_usual_file_limit(void);

/* "exited with status 3" or, if there is a signal, "killed by SIGSEGV (Segmentation fault)". */
void describe_exit(struct error *description, int code, int signal_number);

/* Stops a loop once either of those signals has come, even if that was before this began. */
struct stop_watcher {
    uv_poll_t poll;
    int fd;
    bool has_fired;
    /* May be set once it has started. If it returns true for a SIGTERM, the loop goes on. */
    bool (*put_off)(struct stop_watcher *watcher);
};

bool stop_watcher_start(struct stop_watcher *watcher, uv_loop_t *loop, struct error *err);

/* Call it after the loop has been closed. */
void stop_watcher_free(struct stop_watcher *watcher);
