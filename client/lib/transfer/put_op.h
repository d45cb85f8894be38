/*
 * The transfer op that uploads a buffer. The scheduler names a worker, the op offers that worker
 * the buffer, and the worker fetches it when it has room. The op is done once the scheduler says
 * that the buffer is ready. None of these functions needs the lock.
 */
#pragma once

#include "client/lib/transfer/transfer_op.h"

struct put_op {
    struct transfer_op op;
    struct span layout;       /* encoded */
    uint64_t offer_at;        /* when to send an offer; NEVER while one stands */
    uint32_t offered_version; /* the `holder_version` for which the offers so far were made */
    /*
     * The fetches that are reading the region. There may be several, since a new one may start
     * while an aborted one is quarantined.
     */
    struct list fetches;
};

/*
 * Makes an op ready to be run or started. The caller has set `layout`, and the fields of `op` from
 * `client` to `region`, and has zeroed the rest. All that those fields point at must last until the
 * op is done.
 */
void put_op_prepare(struct put_op *put);

/* ---- For the I/O thread ---- */

/*
 * Returns a transfer that answers a worker's fetch from the region of a running put. The transfer
 * frees itself when it is released. Returns NULL if there is no such put, or if memory runs out.
 */
struct transfer *put_op_serve(treadle_client *client, const struct msg_fetch *fetch,
                              struct error *err);

/* Schedules a new offer for each put that was going to a worker whose link has dropped. */
void put_op_on_unlinked(treadle_client *client, uint64_t worker, const struct error *cause);
