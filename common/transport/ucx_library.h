/* UCX's entry points, loaded at run time so that one binary works with any UCX or with none. */
#pragma once

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/transport/ucx_choice.h"

#include <ucp/api/ucp.h>

#define UCX_FUNCTIONS(X)              \
    X(ucp_get_version)                \
    X(ucp_config_read)                \
    X(ucp_config_modify)              \
    X(ucp_config_release)             \
    X(ucp_init_version)               \
    X(ucp_context_query)              \
    X(ucp_context_print_info)         \
    X(ucp_cleanup)                    \
    X(ucp_mem_map)                    \
    X(ucp_mem_unmap)                  \
    X(ucp_worker_create)              \
    X(ucp_worker_destroy)             \
    X(ucp_worker_query)               \
    X(ucp_worker_release_address)     \
    X(ucp_worker_get_efd)             \
    X(ucp_worker_progress)            \
    X(ucp_worker_arm)                 \
    X(ucp_worker_set_am_recv_handler) \
    X(ucp_ep_create)                  \
    X(ucp_ep_flush_nbx)               \
    X(ucp_ep_query)                   \
    X(ucp_ep_close_nbx)               \
    X(ucp_am_send_nbx)                \
    X(ucp_am_recv_data_nbx)           \
    X(ucp_request_free)               \
    X(ucs_status_string)

struct ucx_library {
#define X(name) __typeof__(&(name)) name; /* NOLINT(bugprone-macro-parentheses) */
    UCX_FUNCTIONS(X)
#undef X
    unsigned major, minor, release;
    struct ucx_reason reason; /* that it was this copy */
};

/* Loads the UCX that ucx_choose() picks, given that `setting`. It stays loaded. */
bool ucx_library_load(struct ucx_library *library, const char *setting, struct error *err);

/* The library that has this function, as the loader found it. */
const char *ucx_file_of(const void *function);

/*
 * UCX prints its complaints on standard output. From now on those raised on this thread go to `log`
 * instead, or nowhere if it is NULL. A user who sets UCX_LOG_LEVEL gets UCX's own logging.
 */
void ucx_library_log_to(const struct logger *log);

/* The last error that UCX logged on this thread, or "". It often says more than a status does. */
const char *ucx_library_last_complaint(void);
