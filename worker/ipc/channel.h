/*
 * The connection between a worker and one of its executors: three rings of msgpack messages in
 * shared memory, and a doorbell for each side. A doorbell is an eventfd. It is rung only when its
 * side has announced that it is going to sleep, so two busy processes make no system calls.
 *
 * Control messages have a ring apart from the work, so that an executor in the middle of a task can
 * wait for a lease without reading the launches that follow. A task can overwrite the shared
 * memory, so the worker trusts nothing in it.
 *
 * Only one thread at a time may use a side of a channel.
 */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "worker/ipc/claims.h"

#define RING_SIZE (256 * KIB)

enum channel_side {
    WORKER_SIDE,
    EXECUTOR_SIDE,
    SIDE_COUNT
};

enum channel_ring {
    CONTROL_RING, /* from the worker: code, slabs, leases and the like */
    WORK_RING,    /* from the worker: launches and their inputs */
    REPORT_RING,  /* from the executor */
    RING_COUNT
};

/* A set of rings is a mask in which ring `r` is the bit `1U << r`. This is the empty set. */
#define NO_RINGS 0U

/* An executor inherits these descriptors in this order, numbered from FIRST_CHANNEL_FD. */
struct channel_fds {
    int memory;
    int doorbells[SIDE_COUNT];
};

enum {
    FIRST_CHANNEL_FD = 3,
    CHANNEL_FD_COUNT = 3
};

/* One side's view of a channel. */
struct channel {
    struct channel_memory *memory;
    struct channel_fds fds;
    enum channel_side side;
    size_t sent[RING_COUNT]; /* bytes at the front of each outbox that have been written already */
};

/* Creates a channel, and opens the worker's side of it. */
bool channel_create(struct channel *channel, struct error *err);

/* Opens the executor's side from the inherited descriptors, and makes them close-on-exec. */
bool channel_inherit(struct channel *channel, struct error *err);

void channel_close(struct channel *channel);

/* Returns the table of claims in the shared memory. It is valid until the channel is closed. */
struct claims *channel_claims(const struct channel *channel);

/* ---- Messages. None of these calls blocks. ---- */

/*
 * Writes as much of `outbox` as the ring has room for, and returns true if all of it has gone. A
 * ring must always be given the same outbox. The caller may append to the outbox but must not
 * remove anything, because bytes that have been written may stay at its front for a while.
 */
bool channel_write(struct channel *channel, enum channel_ring which, struct bytes *outbox);

/*
 * Appends the ring's contents to `inbox`, and returns false if the ring was empty. The contents may
 * end in the middle of a message.
 */
bool channel_read(struct channel *channel, enum channel_ring which, struct bytes *inbox);

/* Returns the front part of `inbox` that consists of whole messages. */
struct span channel_whole_messages(const struct bytes *inbox);

/* ---- Sleeping ---- */

/*
 * Asks for this side's doorbell to be rung when the other side next writes, or makes room in a ring
 * that this side has found full. Returns false if the caller must not sleep, because there is such
 * room already, or something to read in one of the rings of the set `rings_to_read`.
 */
bool channel_arm(struct channel *channel, unsigned rings_to_read);

/* Withdraws the request of channel_arm(), whatever that call returned. */
void channel_disarm(struct channel *channel);

/* Returns this side's doorbell. Once rung, it is readable until channel_clear_doorbell(). */
int channel_doorbell_fd(const struct channel *channel);
void channel_clear_doorbell(const struct channel *channel);

/*
 * Arms the channel, sleeps on the doorbell and disarms the channel, for a process that has nothing
 * else to poll. `timeout` may be NEVER. The call may return early.
 */
void channel_sleep(struct channel *channel, unsigned rings_to_read, uint64_t timeout);
