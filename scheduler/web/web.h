/* Serves the dashboard, /metrics and /health, on the scheduler's own loop, between its turns. */
#pragma once

#include "common/config/cluster_file.h"
#include "common/transport/address.h"
#include "scheduler/views/views.h"
#include "scheduler/web/microhttpd.h"

#include <uv.h>

struct web {
    struct viewer viewer; /* but for its time */
    struct dashboard_token token;
    struct microhttpd mhd;
    struct MHD_Daemon *daemon; /* NULL unless it has started */
    uv_poll_t poll;
    uv_timer_t timer;
};

/* The caller fills in the first two fields. `address` gets the port, if that was 0. */
bool web_start(struct web *web, uv_loop_t *loop, union address *address, struct error *err);

/* Harmless if it has not started. It must last until its loop closes. */
void web_stop(struct web *web);
