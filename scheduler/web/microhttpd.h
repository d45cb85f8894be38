/*
 * libmicrohttpd is loaded at run time. It needs GnuTLS, which Treadle has no use for and which
 * would add a third to a bundle, so that is left to the machine. Without it, only the dashboard is
 * missing.
 */
#pragma once

#include "common/base/error.h"

#include <microhttpd.h>

#define MICROHTTPD_FUNCTIONS(X)    \
    X(start_daemon)                \
    X(stop_daemon)                 \
    X(get_daemon_info)             \
    X(run)                         \
    X(get_timeout)                 \
    X(lookup_connection_value)     \
    X(create_response_from_buffer) \
    X(add_response_header)         \
    X(queue_response)              \
    X(destroy_response)

struct microhttpd {
#define X(name) __typeof__(MHD_##name) *(name);
    MICROHTTPD_FUNCTIONS(X)
#undef X
};

/* The library stays loaded. */
bool microhttpd_load(struct microhttpd *mhd, struct error *err);
