/*
 * The floor for the examples: one process with no runtime. Preloaded, this library takes the place
 * of those parts of libtreadle that they use. It looks like a cluster of one worker, on the device
 * that TREADLE_DEVICE names, but submitting a task just calls its function, on one stream.
 *
 * Any failure ends the program.
 */
#pragma once

#include "common/base/vec.h"
#include "common/device/device.h"

#include <treadle/task.h>
#include <treadle/treadle.h>

/* A future, or a task's scratch. Its memory is kept once it is free, as a pool would. */
struct treadle_future {
    struct slab_memory memory;
    size_t size;
    bool is_used;
};

struct treadle_client {
    struct device *device;
    VEC(treadle_future *) buffers;
    VEC(treadle_function *) functions;
    treadle_worker_info worker;
    const treadle_worker_info *workers[1];
    treadle_cluster cluster;
};

struct treadle_function {
    treadle_status (*run)(treadle_call *call);
};

treadle_future *buffer_create(treadle_client *client, size_t size);

/* Waits for all the work so far, too. */
void buffer_copy(treadle_client *client, void *to, const void *from, size_t size);
