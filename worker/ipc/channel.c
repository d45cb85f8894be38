#include "worker/ipc/channel.h"

#include "common/base/must.h"
#include "proto/codec/message.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#define CACHE_LINE 64

/* The counters only grow. All accesses are sequentially consistent, which sleeping relies on. */
struct ring {
    _Alignas(CACHE_LINE) _Atomic uint64_t written;
    _Alignas(CACHE_LINE) _Atomic uint64_t read;
    _Atomic uint32_t wants_room;
    _Alignas(CACHE_LINE) char bytes[RING_SIZE];
};

struct channel_memory {
    struct {
        _Alignas(CACHE_LINE) _Atomic uint32_t is_asleep;
    } sides[2];
    struct claims claims;
    struct ring rings[PIPE_COUNT];
};

static bool map_memory(struct channel *channel)
{
    void *memory = mmap(NULL, sizeof *channel->memory, PROT_READ | PROT_WRITE, MAP_SHARED,
                        channel->fds.memory, 0);
    channel->memory = memory == MAP_FAILED ? NULL : memory;
    return channel->memory != NULL;
}

bool channel_create(struct channel *channel, struct error *err)
{
    *channel = (struct channel){.side = WORKER_SIDE};
    struct channel_fds *fds = &channel->fds;
    fds->memory = memfd_create("treadle-channel", MFD_CLOEXEC);
    fds->bells[0] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    fds->bells[1] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fds->memory >= 0 && fds->bells[0] >= 0 && fds->bells[1] >= 0 &&
        ftruncate(fds->memory, sizeof *channel->memory) == 0 && map_memory(channel))
        return true;
    error_set_errno(err, "cannot create a channel");
    channel_close(channel);
    return false;
}

bool channel_inherit(struct channel *channel, struct error *err)
{
    *channel = (struct channel){
        .side = EXECUTOR_SIDE,
        .fds = {FIRST_CHANNEL_FD, {FIRST_CHANNEL_FD + 1, FIRST_CHANNEL_FD + 2}},
    };
    for (int i = 0; i < CHANNEL_FD_COUNT; i++)
        if (fcntl(FIRST_CHANNEL_FD + i, F_SETFD, FD_CLOEXEC) < 0)
            return fail(err, TREADLE_INVALID, "this program is for treadle-worker to start");
    return map_memory(channel) || fail_errno(err, "cannot map the worker's channel");
}

void channel_close(struct channel *channel)
{
    if (channel->memory)
        munmap(channel->memory, sizeof *channel->memory);
    close(channel->fds.memory);
    close(channel->fds.bells[0]);
    close(channel->fds.bells[1]);
}

struct claims *channel_claims(const struct channel *channel)
{
    return &channel->memory->claims;
}

static size_t fill_of(const struct ring *ring)
{
    return min_u64(ring->written - ring->read, RING_SIZE);
}

static void wake_other_side(struct channel *channel)
{
    enum side other = channel->side == WORKER_SIDE ? EXECUTOR_SIDE : WORKER_SIDE;
    _Atomic uint32_t *is_asleep = &channel->memory->sides[other].is_asleep;
    if (*is_asleep && atomic_exchange(is_asleep, 0))
        eventfd_write(channel->fds.bells[other], 1);
}

bool channel_write(struct channel *channel, enum pipe pipe, struct bytes *outbox)
{
    if (outbox->size == 0)
        return true;
    struct ring *ring = &channel->memory->rings[pipe];
    size_t *sent = &channel->sent[pipe];
    size_t count = min_u64(outbox->size - *sent, RING_SIZE - fill_of(ring));
    if (count > 0) {
        size_t at = ring->written % RING_SIZE;
        size_t before_wrap = min_u64(count, RING_SIZE - at);
        memcpy(ring->bytes + at, outbox->data + *sent, before_wrap);
        memcpy(ring->bytes, outbox->data + *sent + before_wrap, count - before_wrap);
        ring->written += count;
        wake_other_side(channel);
    }
    *sent += count;
    if (*sent >= outbox->size / 2) {
        bytes_consume(outbox, *sent);
        *sent = 0;
    }
    if (ring->wants_room != (outbox->size > 0))
        ring->wants_room = outbox->size > 0;
    return outbox->size == 0;
}

bool channel_read(struct channel *channel, enum pipe pipe, struct bytes *inbox)
{
    struct ring *ring = &channel->memory->rings[pipe];
    size_t count = fill_of(ring);
    if (count == 0)
        return false;
    size_t at = ring->read % RING_SIZE;
    size_t before_wrap = min_u64(count, RING_SIZE - at);
    must(bytes_append(inbox, ring->bytes + at, before_wrap) &&
         bytes_append(inbox, ring->bytes, count - before_wrap));
    ring->read += count;
    if (ring->wants_room)
        wake_other_side(channel);
    return true;
}

struct span whole_messages(const struct bytes *inbox)
{
    struct span rest = bytes_span(inbox);
    for (size_t extent; (extent = message_extent(rest)) > 0;)
        span_skip(&rest, extent);
    return (struct span){inbox->data, inbox->size - rest.size};
}

bool channel_arm(struct channel *channel, unsigned reading)
{
    channel->memory->sides[channel->side].is_asleep = 1;
    for (enum pipe pipe = 0; pipe < PIPE_COUNT; pipe++) {
        const struct ring *ring = &channel->memory->rings[pipe];
        bool is_ours = (pipe == REPORT_PIPE) == (channel->side == EXECUTOR_SIDE);
        if (is_ours ? ring->wants_room && fill_of(ring) < RING_SIZE
                    : (reading >> pipe & 1) && fill_of(ring) > 0)
            return false;
    }
    return true;
}

void channel_disarm(struct channel *channel)
{
    _Atomic uint32_t *is_asleep = &channel->memory->sides[channel->side].is_asleep;
    if (*is_asleep)
        *is_asleep = 0;
}

int channel_bell(const struct channel *channel)
{
    return channel->fds.bells[channel->side];
}

void channel_silence_bell(const struct channel *channel)
{
    eventfd_t rings;
    eventfd_read(channel_bell(channel), &rings);
}
