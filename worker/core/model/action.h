/* What the core asks of its driver: actions to perform, and messages to send to executors. */
#pragma once

#include "common/base/bytes.h"
#include "proto/codec/message.h"
#include "worker/core/model/extent.h"

/* Each comment names the fields that the action uses. The simulator's traces show these numbers. */
enum worker_action_kind {
    START_EXECUTOR,      /* Start the executor `id`, with `function`, `cpus` and `is_cpu_only`. */
    KILL_EXECUTOR,       /* Kill the executor `id`. */
    CREATE_SLAB,         /* Allocate `size` bytes on the device, as the slab `id`. */
    DESTROY_SLAB,        /* Free the slab `id`, which no executor has mapped any more. */
    FETCH,               /* Fetch `buffer` into `pin`, from the peer `id` at `address`. */
    MOVE,                /* Carry out `move`. */
    RELEASE_HOST_MEMORY, /* Give back the host memory for spilling, which is all unused. */
    MEASURE_DEVICE,      /* Find out how much of the device's memory is free. */
    LOG_RERUN,           /* Say that task `id` of `function` runs again for lack of GPU memory. */
    LIMIT_EXECUTOR,      /* Let the executor `id` use `size` bytes of RAM; 0 for any amount. */
    FIND_PORT,           /* Find a free TCP port for the attempt `id`, which is a rank. */
};

/* The core owns all that an action points to. */
struct worker_action {
    enum worker_action_kind kind;
    uint64_t id, size, buffer;
    uint64_t cpus;    /* that an executor's tasks have asked for; 0 if they have not */
    bool is_cpu_only; /* the executor runs a GPU worker's CPU tasks, and must not see the GPU */
    const struct msg_function *function;
    const char *address;
    struct pin *pin;
    struct move *move;
};

/*
 * Encoded messages for one executor, which the driver removes from the front as it sends them. It
 * may send from `work` only while `control` is empty, because a launch depends on the functions and
 * slabs that control messages announce.
 */
struct executor_outboxes {
    struct bytes control, work;
};
