/*
 * A transfer op moves one buffer between this process and a worker, through as many tries as that
 * takes. It is a get or a put. The I/O thread runs it, by calling its `step` on every turn.
 *
 * Most ops have a waiter: the program thread that started them, which is blocked until they are
 * done. The upload of a kept copy runs in the background instead, and has no waiter. Either way,
 * the code that starts an op owns its memory, but only the I/O thread may use the op until it is
 * done.
 */
#pragma once

#include "client/lib/base/future.h"
#include "common/base/list.h"
#include "common/device/device.h"
#include "proto/link/retry.h"
#include "proto/transfer/traffic.h"

/* What `step` returns, in place of a time, once nothing will touch the op or its region again. */
enum {
    TRANSFER_OP_DONE = 0
};

struct transfer_op {
    /* The code that starts the op sets these, and leaves the rest zero. */
    treadle_client *client;
    uint64_t buffer;
    const struct buffer_state *state; /* which the lock guards */
    const treadle_future *future;     /* whose failure fails the op; NULL for a kept copy */
    struct region region;             /* the memory in this process */
    uint64_t deadline;                /* only a get has one; a suspension of the process moves it */
    /* Called without the lock. Returns the latest time for its next call, or TRANSFER_OP_DONE. */
    uint64_t (*step)(struct transfer_op *op, uint64_t now);

    /* These are for `step`. */
    struct buffer_state seen; /* a copy of `*state`, taken before each step */
    struct error failure;     /* once this is set, `step` must abort the op */
    struct retry_state retries;

    /* Only transfer_op.c changes these. */
    struct list entry;
    uint64_t last_active_at;
    struct waiter *waiter;
    void (*on_done)(struct transfer_op *op);
};

static inline bool transfer_op_has_failed(const struct transfer_op *op)
{
    return op->failure.status != TREADLE_OK;
}

/* Creates the lists of ops, before the I/O thread starts. Returns false if memory runs out. */
bool transfer_ops_init(treadle_client *client);

/* Frees the lists, but no op. Call it after io_close(), once no other thread uses the client. */
void transfer_ops_free(treadle_client *client);

/* ---- For program threads ---- */

/*
 * Runs one or more ops side by side, and returns once all are done. An op fails if its future fails
 * or the session ends. The first failure, or an interrupt, aborts the other ops. The caller must
 * not hold the lock.
 */
bool transfer_ops_run(struct transfer_op *const *ops, size_t count, struct error *err);

/* Whether any thread is inside transfer_ops_run(). It needs the lock. */
bool transfer_ops_have_waiters(const treadle_client *client);

/* ---- For the I/O thread, with the lock ---- */

/*
 * Starts an op that has no waiter. When it is done, the I/O thread calls `on_done` with the lock,
 * and `on_done` may free the op.
 */
void transfer_op_start(struct transfer_op *op, void (*on_done)(struct transfer_op *op));

/* Adds the ops that have been started since the last call to those that are running. */
void transfer_ops_take_new(treadle_client *client);

/* ---- For the I/O thread, without the lock ---- */

/* Adds the ops' timer to the loop. Call it before the first turn. */
void transfer_ops_attach(treadle_client *client);

/* Steps every running op. Those that are done are handed back to their waiters, or to `on_done`. */
void transfer_ops_step(treadle_client *client);

/* The running ops, linked by `entry`. The caller must not change the list. */
struct list *transfer_ops_running(const treadle_client *client);

/*
 * Hands a chunk that has arrived to the op's waiter, which copies it into place while the next
 * chunk arrives. If the waiter has enough to do, this returns false, and the caller must copy the
 * chunk itself.
 */
bool transfer_op_delegate(struct transfer_op *op, struct delivery *delivery);

/*
 * Notes that a try has failed, and returns when to try again. If the op is not to be tried again,
 * it sets the op's `failure` and returns NEVER.
 */
uint64_t transfer_op_schedule_retry(struct transfer_op *op, const struct error *cause);
