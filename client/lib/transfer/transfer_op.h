/*
 * An errand is a get or a put that the I/O thread runs for a thread that waits, its patron. It lies
 * in the patron's memory, and belongs to the I/O thread until it is done. One that has no patron
 * has `done` instead.
 */
#pragma once

#include "client/lib/client.h"

struct transfer_op {
    /* Called on every turn. Returns when it must be called at the latest, or ERRAND_DONE. */
    uint64_t (*step)(struct transfer_op *errand, uint64_t now);
    treadle_future *future;
    struct region region; /* the program's memory */
    uint64_t deadline;    /* a get's, which a suspension of the process moves */

    /* Copied before each step, so that it needs no lock */
    treadle_future seen;

    struct error failure; /* its status is TREADLE_OK until the errand is to be given up */
    struct retry_state retries;
    uint64_t attended_at;
    struct list entry;
    struct patron *patron;
    void (*done)(struct transfer_op *errand); /* called with the lock */
};

enum {
    ERRAND_DONE = 0
};

/*
 * Runs at least one side by side, and returns once the I/O thread is done with them all. One fails
 * if its future does, or the session; the rest are then given up.
 */
bool transfer_ops_run(struct transfer_op *const *errands, size_t count, struct error *err);

/* On the I/O thread: steps them all. */
void transfer_ops_step(treadle_client *client);

/* On the I/O thread: has the patron make a copy, unless it has enough to do. */
bool transfer_op_delegate(struct transfer_op *errand, struct delivery *delivery);

/* Notes a failed transfer, and returns when to try again, or NEVER if it has been given up. */
uint64_t transfer_op_retry(struct transfer_op *errand, const struct error *cause);

/* Finds out where the program's memory is. For a GPU's, it waits for the work on `stream`. */
bool region_find(treadle_client *client, const void *data, size_t size, void *stream,
                 struct region *region, struct error *err);

/* ---- put.c: the events of the client's exchange ---- */

struct transfer *put_serve(struct exchange *exchange, const struct msg_fetch *fetch,
                           struct error *err);
void put_on_unlinked(struct exchange *exchange, uint64_t peer, const struct error *cause);
