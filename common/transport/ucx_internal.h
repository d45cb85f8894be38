/* Shared by ucx.c, which runs UCX in the loop, and the files that configure, survey and use it. */
#pragma once

#include "common/base/map.h"
#include "common/transport/ucx.h"
#include "common/transport/ucx_features.h"
#include "common/transport/ucx_library.h"

struct ucx {
    struct ucx_library api;
    struct loop *loop;
    ucp_context_h context;
    ucp_worker_h worker;
    struct span addresses[2]; /* indexed by `network_only` */
    struct ucx_inventory inventory;
    bool carries_gpu, is_renewing;
    int wakeup_fd; /* a copy of the worker's, so that `wakeup` can outlast that */
    uv_poll_t wakeup;
    struct poller poller;
    struct map wires;    /* the open ones, by token */
    struct list closing; /* wires that wait for their requests to end */
};

void ucx_configure(const struct ucx *ucx, ucp_config_t *config, const struct ucx_options *options,
                   const struct logger *log);
bool ucx_complains_only_of_tuning(const char *warning);
/* `transports`, unless it is NULL, outranks every other source of UCX_TLS. */
bool ucx_create_context(struct ucx *ucx, const struct ucx_options *options, const char *transports,
                        const struct logger *log, struct error *err);
bool ucx_take_inventory(struct ucx *ucx, struct error *err);

/* Whether `lane`, the space before a word of an inventory's `lanes`, gives that feature. */
bool ucx_lane_serves(const char *lane, enum ucx_feature feature);

/* As UCX_TLS takes them. */
struct ucx_transports {
    char text[512];
};

/* Lists the transports of the inventory that the options allow. True if that is all of them. */
bool ucx_sift_transports(const struct ucx *ucx, const struct ucx_options *options,
                         struct ucx_transports *allowed);

/* The handler of every active message. `arg` is the struct ucx. */
ucs_status_t ucx_wire_on_message(void *arg, const void *header, size_t header_size, void *data,
                                 size_t size, const ucp_am_recv_param_t *param);
enum {
    UCX_MESSAGE_ID = 1
};

/* Frees the closing wires that have nothing under way. Not for use inside a UCX callback. */
bool ucx_wire_reap(struct ucx *ucx);

/* True if `status` is success; otherwise the error reads "<action>: <UCX's explanation>". */
bool ucx_check(const struct ucx *ucx, ucs_status_t status, const char *action, struct error *err);
