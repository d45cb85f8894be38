/*
 * Stops a daemon's event loop on SIGTERM or SIGINT, so that the daemon can shut down cleanly. A
 * signal is not lost if it arrives before the watcher starts, or between two watchers.
 */
#pragma once

#include "common/base/error.h"

#include <uv.h>

struct stop_watcher {
    uv_poll_t poll;
    int fd;         /* a signalfd */
    bool has_fired; /* a signal has arrived, even if the stop was deferred */

    /*
     * The owner may set this after stop_watcher_start(). It is called for each SIGTERM, and returns
     * true to keep the loop running, as a worker does in order to drain. SIGINT always stops it.
     */
    bool (*defer_stop)(struct stop_watcher *watcher);
};

/* Keeps both signals pending for a watcher to find. Call it before any thread exists. */
void stop_watcher_block_signals(void);

/* The watcher must stay at the same address until the loop is closed, which closes its handle. */
bool stop_watcher_start(struct stop_watcher *watcher, uv_loop_t *loop, struct error *err);

/* Call it after the loop has been closed, even if stop_watcher_start() failed. */
void stop_watcher_free(struct stop_watcher *watcher);
