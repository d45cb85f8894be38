/*
 * The transfer op that fetches a buffer, or a part of one, from the worker that holds it. If a
 * fetch fails, the op asks the scheduler where the buffer is now, and fetches it again.
 */
#pragma once

#include "client/lib/transfer/transfer_op.h"

enum get_phase {
    GET_LOCATING, /* it waits for the scheduler to name a holder */
    GET_FETCHING,
    GET_BACKING_OFF, /* a fetch has failed, and it waits until `retry_at` */
    GET_FETCHED,
};

struct get_op {
    struct transfer_op op;
    uint64_t offset; /* in the buffer, of the region's first byte */
    enum get_phase phase;
    struct transfer transfer;
    bool is_region_in_use;  /* from the start of a fetch until its transfer is released */
    uint32_t stale_version; /* the `holder_version` from before it last asked the scheduler */
    uint64_t retry_at;
};

/*
 * Prepares an op that fills `to` from a ready future's buffer, starting at `offset`. The caller
 * then runs it, and must keep the future until the op is done. This needs no lock.
 *
 * The op also succeeds, without filling `to`, if the future gets an inline value meanwhile. Its
 * phase is then not GET_FETCHED.
 */
void get_op_init(struct get_op *get, const treadle_future *future, uint64_t offset,
                 struct region to, uint64_t deadline);
