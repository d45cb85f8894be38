/*
 * The rings and doorbells of a channel. Each ring has one writer and one reader, and each of them
 * advances a counter of its own, so no lock is needed.
 *
 * A side that is going to sleep sets its `is_asleep` flag, and then looks at the counters. The
 * other side advances a counter, and then looks at the flag. These accesses are sequentially
 * consistent, so at least one side sees what the other has done, and no wake-up is lost.
 */
#include "worker/ipc/channel.h"

#include "common/base/must.h"
#include "proto/codec/extent.h"
#include "proto/codec/message.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#define CACHE_LINE 64

/* The counters are totals in bytes, and only grow. */
struct ring {
    _Alignas(CACHE_LINE) _Atomic uint64_t written;
    _Alignas(CACHE_LINE) _Atomic uint64_t read;
    _Atomic uint32_t writer_wants_room;
    _Alignas(CACHE_LINE) char bytes[RING_SIZE];
};

struct channel_memory {
    struct {
        _Alignas(CACHE_LINE) _Atomic uint32_t is_asleep;
    } sides[SIDE_COUNT];
    struct claims claims;
    struct ring rings[RING_COUNT];
};

/* ---- Opening and closing ---- */

static bool map_memory(struct channel *channel)
{
    void *memory = mmap(NULL, sizeof *channel->memory, PROT_READ | PROT_WRITE, MAP_SHARED,
                        channel->fds.memory, 0);
    if (memory == MAP_FAILED)
        return false;
    channel->memory = memory;
    return true;
}

/* Leaves the cause of a failure in errno. */
static bool create_descriptors(struct channel_fds *fds)
{
    fds->memory = memfd_create("treadle-channel", MFD_CLOEXEC);
    fds->doorbells[WORKER_SIDE] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    fds->doorbells[EXECUTOR_SIDE] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fds->memory < 0 || fds->doorbells[WORKER_SIDE] < 0 || fds->doorbells[EXECUTOR_SIDE] < 0)
        return false;
    return ftruncate(fds->memory, sizeof(struct channel_memory)) == 0;
}

bool channel_create(struct channel *channel, struct error *err)
{
    *channel = (struct channel){.side = WORKER_SIDE};
    if (create_descriptors(&channel->fds) && map_memory(channel))
        return true;
    error_set_errno(err, "cannot create a channel");
    channel_close(channel);
    return false;
}

bool channel_inherit(struct channel *channel, struct error *err)
{
    *channel = (struct channel){.side = EXECUTOR_SIDE};
    struct channel_fds *fds = &channel->fds;
    fds->memory = FIRST_CHANNEL_FD;
    fds->doorbells[WORKER_SIDE] = FIRST_CHANNEL_FD + 1;
    fds->doorbells[EXECUTOR_SIDE] = FIRST_CHANNEL_FD + 2;

    for (int i = 0; i < CHANNEL_FD_COUNT; i++)
        if (fcntl(FIRST_CHANNEL_FD + i, F_SETFD, FD_CLOEXEC) < 0)
            return fail(err, TREADLE_INVALID, "this program is for treadle-worker to start");
    if (!map_memory(channel))
        return fail_errno(err, "cannot map the worker's channel");
    return true;
}

void channel_close(struct channel *channel)
{
    if (channel->memory)
        munmap(channel->memory, sizeof *channel->memory);
    close(channel->fds.memory);
    close(channel->fds.doorbells[WORKER_SIDE]);
    close(channel->fds.doorbells[EXECUTOR_SIDE]);
}

struct claims *channel_claims(const struct channel *channel)
{
    return &channel->memory->claims;
}

/* ---- Messages ---- */

/* The result is capped, so that counters which a task has overwritten cannot cause an overrun. */
static size_t unread_size(const struct ring *ring)
{
    return min_u64(ring->written - ring->read, RING_SIZE);
}

static void wake_other_side(struct channel *channel)
{
    enum channel_side other = channel->side == WORKER_SIDE ? EXECUTOR_SIDE : WORKER_SIDE;
    _Atomic uint32_t *is_asleep = &channel->memory->sides[other].is_asleep;

    /* The plain load comes first because it is far cheaper, and the flag is seldom set. */
    if (*is_asleep && atomic_exchange(is_asleep, false))
        eventfd_write(channel->fds.doorbells[other], 1);
}

bool channel_write(struct channel *channel, enum channel_ring which, struct bytes *outbox)
{
    if (outbox->size == 0)
        return true;
    struct ring *ring = &channel->memory->rings[which];
    size_t *sent = &channel->sent[which];
    size_t count = min_u64(outbox->size - *sent, RING_SIZE - unread_size(ring));
    if (count > 0) {
        size_t offset = ring->written % RING_SIZE;
        size_t before_wrap = min_u64(count, RING_SIZE - offset);
        memcpy(ring->bytes + offset, outbox->data + *sent, before_wrap);
        memcpy(ring->bytes, outbox->data + *sent + before_wrap, count - before_wrap);
        ring->written += count;
        wake_other_side(channel);
    }

    /* Removing the sent bytes after every write would move a large outbox again and again. */
    *sent += count;
    if (*sent >= outbox->size / 2) {
        bytes_consume(outbox, *sent);
        *sent = 0;
    }

    bool wants_room = outbox->size > 0;
    if (ring->writer_wants_room != wants_room)
        ring->writer_wants_room = wants_room;
    return !wants_room;
}

bool channel_read(struct channel *channel, enum channel_ring which, struct bytes *inbox)
{
    struct ring *ring = &channel->memory->rings[which];
    size_t count = unread_size(ring);
    if (count == 0)
        return false;
    size_t offset = ring->read % RING_SIZE;
    size_t before_wrap = min_u64(count, RING_SIZE - offset);
    must(bytes_append(inbox, ring->bytes + offset, before_wrap));
    must(bytes_append(inbox, ring->bytes, count - before_wrap));
    ring->read += count;
    if (ring->writer_wants_room)
        wake_other_side(channel);
    return true;
}

struct span channel_whole_messages(const struct bytes *inbox)
{
    struct span rest = bytes_span(inbox);
    for (size_t size = message_extent(rest); size > 0; size = message_extent(rest))
        span_skip(&rest, size);
    return (struct span){inbox->data, inbox->size - rest.size};
}

/* ---- Sleeping ---- */

static enum channel_side writer_of(enum channel_ring which)
{
    return which == REPORT_RING ? EXECUTOR_SIDE : WORKER_SIDE;
}

bool channel_arm(struct channel *channel, unsigned rings_to_read)
{
    channel->memory->sides[channel->side].is_asleep = true;
    for (enum channel_ring which = 0; which < RING_COUNT; which++) {
        const struct ring *ring = &channel->memory->rings[which];
        if (writer_of(which) == channel->side) {
            if (ring->writer_wants_room && unread_size(ring) < RING_SIZE)
                return false;
        } else if ((rings_to_read & (1U << which)) && unread_size(ring) > 0) {
            return false;
        }
    }
    return true;
}

void channel_disarm(struct channel *channel)
{
    _Atomic uint32_t *is_asleep = &channel->memory->sides[channel->side].is_asleep;
    if (*is_asleep)
        *is_asleep = false;
}

int channel_doorbell_fd(const struct channel *channel)
{
    return channel->fds.doorbells[channel->side];
}

void channel_clear_doorbell(const struct channel *channel)
{
    eventfd_t ignored;
    eventfd_read(channel_doorbell_fd(channel), &ignored);
}

void channel_sleep(struct channel *channel, unsigned rings_to_read, uint64_t timeout)
{
    if (channel_arm(channel, rings_to_read)) {
        struct pollfd doorbell = {.fd = channel_doorbell_fd(channel), .events = POLLIN};
        struct timespec limit = {.tv_nsec = (long)min_u64(timeout, SECOND - 1)};
        if (ppoll(&doorbell, 1, timeout == NEVER ? NULL : &limit, NULL) > 0)
            channel_clear_doorbell(channel);
    }
    channel_disarm(channel);
}
