#include "common/os/spin.h"
#include "worker/executor/executor.h"

#include <poll.h>
#include <unistd.h>
#include <uv.h>

/* ---- Waiting ---- */

static void sleep_on_bell(struct executor *executor, unsigned pipes, uint64_t longest)
{
    if (channel_arm(&executor->channel, pipes)) {
        struct pollfd bell = {.fd = channel_bell(&executor->channel), .events = POLLIN};
        struct timespec timeout = {.tv_nsec = (long)min_u64(longest, SECOND - 1)};
        if (ppoll(&bell, 1, longest == NEVER ? NULL : &timeout, NULL) > 0)
            channel_silence_bell(&executor->channel);
    }
    channel_disarm(&executor->channel);
}

void wait_for_news(struct executor *executor, unsigned pipes)
{
    uint64_t now = uv_hrtime();
    if (now - executor->last_active < executor->spin && spin_is_welcome(now))
        spin_yield();
    else
        sleep_on_bell(executor, pipes, time_to_next_poll(executor, now));
}

void flush_reports(struct executor *executor)
{
    if (executor->is_forked) /* its reports would be taken for its parent's */
        _exit(EXIT_FAILURE);
    while (!channel_write(&executor->channel, REPORT_PIPE, &executor->reports))
        sleep_on_bell(executor, 0, NEVER);
}

void die(struct executor *executor, const struct error *cause)
{
    TELL_WORKER(executor, executor_failed, .status = cause->status, .message = cause->message);
    flush_reports(executor);
    _exit(EXIT_FAILURE); /* exit handlers would call into a CUDA context that may be broken */
}

/* ---- The worker's commands ---- */

static bool start(struct executor *executor, const struct msg_start_executor *message,
                  struct error *err)
{
    executor->device = device_open(message->device, err);
    if (!executor->device)
        return fail_within(err, "its executor cannot start");
    executor->device->ops->bind(executor->device);
    executor->worker_name = must_copy_text(message->worker);
    executor->nvrtc_library = must_copy_text(message->nvrtc_library);
    executor->kernel_cache = must_copy_text(message->kernel_cache);
    executor->spin = message->spin;
    return true;
}

static bool map_slab(struct executor *executor, const struct msg_map_slab *message,
                     struct error *err)
{
    struct slab_memory *slab = NEW(struct slab_memory);
    slab->size = message->size;
    memcpy(slab->handle, message->handle.data, min_u64(message->handle.size, sizeof slab->handle));
    must(map_put(&executor->slabs, message->slab, slab));
    return executor->device->ops->slab_map(executor->device, slab, err);
}

static void unmap_slab(struct executor *executor, uint64_t id)
{
    struct slab_memory *slab = map_remove(&executor->slabs, id);
    executor->device->ops->slab_unmap(executor->device, slab);
    free(slab);
    TELL_WORKER(executor, unmap_slab, .slab = id);
}

struct room room_at(const struct executor *executor, uint64_t slab, uint64_t offset, uint64_t size)
{
    const struct slab_memory *memory = map_get(&executor->slabs, slab);
    return memory ? (struct room){memory->base + offset, size} : (struct room){0};
}

static void take_lease(struct executor *executor, const struct msg_lease *lease)
{
    executor->lease = room_at(executor, lease->slab, lease->offset, lease->size);
    executor->awaits_lease = false;
}

static bool obey(struct executor *executor, const struct message *message, struct error *err)
{
    struct code *code;
    switch (message->type) {
    case MSG_start_executor:
        return start(executor, &message->start_executor, err);
    case MSG_map_slab:
        return map_slab(executor, &message->map_slab, err);
    case MSG_unmap_slab:
        unmap_slab(executor, message->unmap_slab.slab);
        return true;
    case MSG_lease:
        take_lease(executor, &message->lease);
        return true;
    case MSG_end_lease:
        if (executor->lease.size > 0)
            TELL_WORKER(executor, end_lease, );
        executor->lease.size = 0;
        return true;
    case MSG_code:
        if (!code_receive(&executor->codes, &executor->partial_code, &message->code, &code, err))
            return false;
        if (code)
            code->users++; /* for good: the worker sends it only once */
        return true;
    case MSG_function:
        function_add(executor, &message->function);
        return true;
    case MSG_forget_function:
        function_forget(executor, message->forget_function.id);
        return true;
    case MSG_retire:
        executor->is_retiring = true;
        return true;
    default:
        return true;
    }
}

bool handle_control(struct executor *executor)
{
    channel_read(&executor->channel, CONTROL_PIPE, &executor->control);
    struct span whole = whole_messages(&executor->control);
    if (whole.size == 0)
        return false;

    /* A lease that was waited for must be used before a command that would end it is seen. */
    bool was_waiting = executor->awaits_lease;
    struct span rest = whole;
    while (rest.size > 0 && executor->awaits_lease == was_waiting) {
        struct message message;
        struct error err;
        if (!message_decode(&executor->control_decoder, &rest, &message, &err) ||
            !obey(executor, &message, &err))
            die(executor, &err);
    }
    bytes_consume(&executor->control, whole.size - rest.size);
    flush_reports(executor);
    return true;
}

/* ---- Allocating ---- */

/* After a report that gives the lease up, and that the worker answers with another. */
static void await_lease(struct executor *executor)
{
    executor->lease.size = 0;
    executor->awaits_lease = true;
    executor->last_active = uv_hrtime();
    flush_reports(executor);
    while (executor->awaits_lease)
        if (!report_finished(executor) && !handle_control(executor))
            wait_for_news(executor, 1U << CONTROL_PIPE);
}

bool reserve_in_place_of_inputs(struct call *call)
{
    struct executor *executor = call->executor;
    TELL_WORKER(executor, inputs_moved, .launch = call->lane->last_started);
    await_lease(executor);
    call->reservation = executor->lease;
    executor->lease.size = 0;
    return call->reservation.size > 0;
}

char *pool_allocate(struct call *call, uint64_t size)
{
    struct executor *executor = call->executor;
    if (executor->is_forked)
        return NULL;
    size = round_up(size, TREADLE_ALIGNMENT);
    bool is_reserved = size <= call->reservation.size;
    struct room *room = is_reserved ? &call->reservation : &executor->lease;
    if (size > room->size) {
        TELL_WORKER(executor, need_lease, .launch = call->lane->last_started, .size = size);
        await_lease(executor);
    }
    if (size > room->size)
        return NULL;
    room->start += size;
    room->size -= size;
    TELL_WORKER(executor, allocated, .launch = call->lane->last_started, .size = size,
                .is_reserved = is_reserved);
    return room->start - size;
}
