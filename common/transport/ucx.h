/* Wires over UCX active messages. Everything here belongs to the loop's thread. */
#pragma once

#include "common/base/log.h"
#include "common/os/loop.h"
#include "common/transport/wire.h"

struct ucx;

struct ucx_options {
    const char *library; /* "" for the usual one */
    bool loopback_only;
    /*
     * Name, value, name, value..., with no "UCX_" before the names. They outrank Treadle's tuning,
     * and the environment outranks them. Those in small letters are Treadle's own switches, such
     * as "nvlink", which "yes" forces and "no" forbids. Nothing outranks those, and "tcp" is
     * forbidden unless it is forced.
     */
    const char *const *settings;
    size_t setting_count;
    const char *interface; /* the only one for TCP; NULL or "" for any */
    bool has_gpu;
};

/* Call it with the GPU's context current, if there is one, so that UCX picks the nearest NIC. */
struct ucx *ucx_open(struct loop *loop, const struct ucx_options *options, const struct logger *log,
                     struct error *err);

/* Fails if it lacks what the switches force. If `ucx` is NULL, `err` already says why. */
bool ucx_check_forced(const struct ucx *ucx, const struct ucx_options *options, struct error *err);

/* Every wire should have closed. Accepts NULL. */
void ucx_close(struct ucx *ucx);

/*
 * Replaces UCX's queues and ports with new ones, once every wire has closed. Registrations stay
 * valid. No wire should be created meanwhile.
 */
void ucx_renew(struct ucx *ucx);
bool ucx_is_renewing(const struct ucx *ucx);

/* Without this, GPU memory must be staged: UCX would take it for host memory, and crash. */
bool ucx_carries_gpu(const struct ucx *ucx);

/* Whether it can leave this host, by RDMA or by its own TCP. */
bool ucx_has_network(const struct ucx *ucx);

/* What a peer needs in order to connect: by any means, or by networks alone. */
struct span ucx_address(const struct ucx *ucx, bool network_only);

/* Prepares a slab once, rather than for each transfer. NULL, if that fails, is usable too. */
void *ucx_register(struct ucx *ucx, struct region slab);
void ucx_unregister(struct ucx *ucx, void *registration);

/*
 * UCX does not say who sent a message, so each wire has a random token, which its owner tells the
 * peer in private. Messages that do not bear the token of an open wire are dropped.
 */
struct wire *ucx_wire_create(struct ucx *ucx, const struct wire_events *events, void *owner,
                             struct error *err);
uint64_t ucx_wire_token(const struct wire *wire);
bool ucx_wire_connect(struct wire *base, struct span peer_address, uint64_t peer_token,
                      struct error *err);

/*
 * Raises `broken` once all that UCX has begun to send has arrived, or has failed. UCX's TCP
 * transport needs this before a close: one that is closed with bytes unsent goes on sending them,
 * and crashes if it then meets the peer's close.
 */
void ucx_wire_drain(struct wire *base);
bool ucx_wire_is_busy(const struct wire *base);

/* Lists the transports that UCX may use on a wire that has carried something: "sysv, cuda_ipc". */
void ucx_wire_describe(const struct wire *base, char *text, size_t capacity);
