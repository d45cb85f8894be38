/*
 * Loads libmicrohttpd at run time. That library depends on GnuTLS, which Treadle has no use for and
 * which would make a bundle a third larger, so a bundle relies on the machine's own GnuTLS. If the
 * library cannot be loaded, the scheduler lacks only its HTTP server.
 */
#pragma once

#include "common/base/error.h"

#include <microhttpd.h>

/* The library's functions that Treadle calls, without their prefix. */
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

/* A pointer to each of those functions: `mhd.run` is MHD_run(). */
struct microhttpd {
#define X(name) __typeof__(MHD_##name) *(name);
    MICROHTTPD_FUNCTIONS(X)
#undef X
};

/* Fills in `mhd`. The library stays loaded until the process ends, so there is nothing to free. */
bool microhttpd_load(struct microhttpd *mhd, struct error *err);
