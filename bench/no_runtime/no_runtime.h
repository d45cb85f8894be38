/*
 * A library that gives the examples' floor: the time that their work takes in one process, with no
 * runtime. When it is preloaded, it replaces the parts of libtreadle that the examples use. It
 * looks like a cluster of one worker, on the device that TREADLE_DEVICE names, but submitting a
 * task just calls the task's function, on one stream.
 *
 * Any failure ends the program.
 */
#pragma once

#include "common/base/vec.h"
#include "common/device/device.h"

#include <treadle/task.h>
#include <treadle/treadle.h>

/*
 * The buffer of a future, or a task's scratch. After its release, the memory is kept for another
 * buffer of the same size, as a worker's pool would keep it.
 */
struct treadle_future {
    struct slab_memory memory;
    size_t size;
    bool is_used;
};

struct treadle_client {
    struct device *device;
    VEC(treadle_future *) buffers; /* all of them, used or not */
    VEC(treadle_function *) functions;
    /* The snapshot that treadle_inspect() returns. */
    treadle_worker_info worker;
    const treadle_worker_info *workers[1];
    treadle_cluster cluster;
};

struct treadle_function {
    treadle_status (*run)(treadle_call *call);
};

/* Returns an uninitialised buffer on the client's device, which treadle_release() gives back. */
treadle_future *buffer_create(treadle_client *client, size_t size);

/* Copies between any two kinds of memory. The call waits for the copy, and for all earlier work. */
void buffer_copy(treadle_client *client, void *to, const void *from, size_t size);
