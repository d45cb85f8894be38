/*
 * The scheduler's HTTP server, for the dashboard, /metrics and /health. It runs on the scheduler's
 * own loop, so it answers each request between two of the core's events, and needs no lock.
 */
#pragma once

#include "common/config/cluster_file.h"
#include "common/transport/address.h"
#include "scheduler/views/viewer.h"
#include "scheduler/web/microhttpd.h"

#include <uv.h>

struct web {
    /* The owner sets these two, and zeroes the rest. */
    struct viewer viewer; /* each request sets its `now` */
    struct dashboard_token token;

    struct microhttpd mhd;
    struct MHD_Daemon *daemon; /* NULL unless the server is running */
    uv_poll_t poll;            /* watches the library's epoll descriptor */
    uv_timer_t timer;          /* runs until the library's next timeout */
};

/*
 * Starts to serve at `address`. If its port is 0, that is replaced with the port that was chosen.
 * After a failure, the caller may try again with another address.
 */
bool web_start(struct web *web, uv_loop_t *loop, union address *address, struct error *err);

/* Stops the server if it is running. The memory of `web` must last until the loop is closed. */
void web_stop(struct web *web);
