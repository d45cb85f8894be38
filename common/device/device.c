#include "common/device/device.h"

#include "common/device/cuda.h"
#include "common/device/host.h"

struct device *device_open(const char *id, struct error *err)
{
    if (strcmp(id, "cpu") == 0)
        return host_device_open(err);
    if (strcmp(id, "auto") != 0)
        return cuda_device_open(id, err);

    /* A GPU that is there but does not work is an error, not a reason to be slow in silence. */
    struct device *gpu = cuda_device_open("0", err);
    return gpu || err->status != TREADLE_NOT_FOUND ? gpu : host_device_open(err);
}

void device_close(struct device *device)
{
    if (device)
        device->ops->close(device);
}

bool device_copy_now(struct device *device, void *to, const void *from, size_t size,
                     struct error *err)
{
    void *stream = device->ops->stream(device);
    return device->ops->copy(device, to, from, size, stream, err) &&
           device->ops->stream_wait(device, stream, err);
}
