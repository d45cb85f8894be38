/* Wraps the device's operations so that a failure ends the executor. */
#include "worker/executor/runtime/checked_device.h"

void checked_device_init(struct checked_device *device, struct reporter *reporter)
{
    *device = (struct checked_device){.reporter = reporter};
}

bool checked_device_open(struct checked_device *device, const char *id, struct error *err)
{
    device->raw = device_open(id, err);
    if (!device->raw)
        return false;
    device->raw->ops->bind(device->raw);
    device->is_gpu = device->raw->is_gpu;
    return true;
}

/* ---- Streams ---- */

void *checked_device_create_stream(struct checked_device *device)
{
    void *stream = NULL;
    struct error err;
    if (!device->raw->ops->stream_create(device->raw, &stream, &err))
        reporter_fatal(device->reporter, &err);
    return stream;
}

void checked_device_wait_stream(struct checked_device *device, void *stream)
{
    struct error err;
    if (!device->raw->ops->stream_wait(device->raw, stream, &err))
        reporter_fatal(device->reporter, &err);
}

void checked_device_wait(struct checked_device *device)
{
    struct error err;
    if (!device->raw->ops->wait_for_all(device->raw, &err))
        reporter_fatal(device->reporter, &err);
}

void checked_device_copy(struct checked_device *device, void *to, const void *from, uint64_t size)
{
    checked_device_wait(device);
    struct error err;
    if (size > 0 && !device_copy_now(device->raw, to, from, size, &err))
        reporter_fatal(device->reporter, &err);
}

/* ---- Events and stamps ---- */

void checked_device_record_event(struct checked_device *device, void **event, void *stream)
{
    struct error err;
    if (!device->raw->ops->event_record(device->raw, event, stream, &err))
        reporter_fatal(device->reporter, &err);
}

void checked_device_record_stamp(struct checked_device *device, void **stamp, void *stream)
{
    struct error err;
    if (!device->raw->ops->timed_event_record(device->raw, stamp, stream, &err))
        reporter_fatal(device->reporter, &err);
}

bool checked_device_poll_event(struct checked_device *device, void *event)
{
    struct error err;
    enum event_state state = device->raw->ops->event_query(device->raw, event, &err);
    if (state == EVENT_BROKEN)
        reporter_fatal(device->reporter, &err);
    return state == EVENT_DONE;
}

uint64_t checked_device_time_between(struct checked_device *device, void *from, void *to)
{
    uint64_t time;
    struct error err;
    if (!device->raw->ops->timed_event_interval(device->raw, from, to, &time, &err))
        reporter_fatal(device->reporter, &err);
    return time;
}
