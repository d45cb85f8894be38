#include "worker/executor/executor.h"

#include <poll.h>
#include <sched.h>
#include <unistd.h>
#include <uv.h>

/* ---- Waiting ---- */

/*
 * A GPU's event cannot be slept on together with the bell, and a host function would stall the
 * stream and never run after an error. So the event is polled, at a sixteenth of the time that the
 * task has taken so far.
 */
static uint64_t time_to_next_poll(const struct executor *executor, uint64_t now)
{
    const struct ticket *oldest = &executor->tickets[(executor->last_reported + 1) % TICKET_WINDOW];
    uint64_t running = now - max_u64(oldest->started, executor->last_end);
    return min_u64(max_u64(running / 16, 10 * MICROSECOND), 5 * MILLISECOND);
}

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
    if (now - executor->last_active < executor->spin)
        sched_yield();
    else
        sleep_on_bell(executor, pipes,
                      executor->last_reported < executor->last_enqueued
                          ? time_to_next_poll(executor, now)
                          : NEVER);
}

void flush_reports(struct executor *executor)
{
    while (!channel_write(&executor->channel, REPORT_PIPE, &executor->reports))
        sleep_on_bell(executor, 0, NEVER);
}

void die(struct executor *executor, const struct error *cause)
{
    TELL_WORKER(executor, dying, cause->status, cause->message);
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
    executor->stream = executor->device->ops->stream(executor->device);
    executor->worker_name = must_copy_text(message->worker);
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
    TELL_WORKER(executor, unmap_slab, id);
}

static void take_lease(struct executor *executor, const struct msg_lease *lease)
{
    const struct slab_memory *slab = map_get(&executor->slabs, lease->slab);
    executor->lease = slab ? slab->base + lease->offset : NULL;
    executor->lease_size = lease->size;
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
        if (executor->lease_size > 0)
            TELL_WORKER(executor, end_lease, );
        executor->lease_size = 0;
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

static void renew_lease(struct executor *executor, uint64_t size)
{
    executor->lease_size = 0;
    executor->awaits_lease = true;
    executor->last_active = uv_hrtime();
    TELL_WORKER(executor, need, executor->last_started, size);
    flush_reports(executor);
    while (executor->awaits_lease)
        if (!report_finished(executor) && !handle_control(executor))
            wait_for_news(executor, 1U << CONTROL_PIPE);
}

char *lease_allocate(struct executor *executor, uint64_t size)
{
    size = round_up(size, TREADLE_ALIGNMENT);
    if (size > executor->lease_size)
        renew_lease(executor, size);
    if (size > executor->lease_size)
        return NULL;
    char *block = executor->lease;
    executor->lease += size;
    executor->lease_size -= size;
    TELL_WORKER(executor, allocated, executor->last_started, size);
    return block;
}
