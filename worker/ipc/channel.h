/*
 * How a worker and one of its executors talk: three rings of msgpack messages in shared memory, and
 * an eventfd each, which is written only when its side has said that it is going to sleep.
 *
 * Control and work are separate, so that an executor in the middle of a task can wait for a lease
 * without reading ahead. The worker trusts nothing in the shared memory, which a task can
 * overwrite.
 */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "worker/ipc/claims.h"

#define RING_SIZE (256 * KIB)

enum side {
    WORKER_SIDE,
    EXECUTOR_SIDE
};
enum pipe {
    CONTROL_PIPE,
    WORK_PIPE,
    REPORT_PIPE,
    PIPE_COUNT
};

/* An executor inherits these, in this order, from this number on. */
struct channel_fds {
    int memory, bells[2];
};
enum {
    FIRST_CHANNEL_FD = 3,
    CHANNEL_FD_COUNT = 3
};

struct channel {
    struct channel_memory *memory;
    struct channel_fds fds;
    enum side side;
    size_t sent[PIPE_COUNT]; /* of each outbox, so that a large one is not moved again and again */
};

bool channel_create(struct channel *channel, struct error *err);
bool channel_inherit(struct channel *channel, struct error *err);
void channel_close(struct channel *channel);

struct claims *channel_claims(const struct channel *channel);

/* Moves what fits of `outbox` into the pipe. True if it is empty afterwards. */
bool channel_write(struct channel *channel, enum pipe pipe, struct bytes *outbox);

/* Appends what the pipe holds, which may end in the middle of a message. True if it held any. */
bool channel_read(struct channel *channel, enum pipe pipe, struct bytes *inbox);

/* The whole messages at the start of an inbox. */
struct span whole_messages(const struct bytes *inbox);

/*
 * Asks for this side's bell to be rung when there is something to read in one of the pipes of the
 * mask `reading`, or room in a pipe that was full. False if that is so already.
 */
bool channel_arm(struct channel *channel, unsigned reading);
void channel_disarm(struct channel *channel);

int channel_bell(const struct channel *channel);
void channel_silence_bell(const struct channel *channel);
