/*
 * Handles the worker's control messages: the executor's settings, slabs, leases, code, functions,
 * and the orders to trim and to retire. No control message runs user code, so they can be handled
 * even in the middle of a task. The two orders are only noted here, and are obeyed between tasks.
 */
#pragma once

#include "worker/executor/runtime/checked_device.h"
#include "worker/executor/runtime/function_table.h"
#include "worker/executor/runtime/mapped_pool.h"
#include "worker/executor/runtime/reporter.h"
#include "worker/ipc/channel.h"

/* What the worker's first message, `start_executor`, says. The strings are never freed. */
struct executor_settings {
    char *worker_name;
    char *nvrtc_library; /* a path, or "" to search for the library */
    char *kernel_cache;  /* a folder, or "" for the default */
    uint64_t spin;       /* how long to poll after any activity, before sleeping */
};

/* What the latest `met` has said. */
struct meeting {
    bool is_awaited;
    bool is_unanimous;
    struct span value; /* owned */
};

struct control {
    struct channel *channel;
    struct reporter *reporter;
    struct checked_device *device;
    struct mapped_pool *pool;
    struct function_table *functions;

    struct bytes inbox;
    struct decoder decoder;
    struct executor_settings settings;
    struct meeting meeting;
    uint64_t unanswered_trims; /* the runner answers them, and clears this */
    bool is_retiring;          /* the worker has asked the executor to exit */
};

void control_init(struct control *control, struct channel *channel, struct reporter *reporter,
                  struct checked_device *device, struct mapped_pool *pool,
                  struct function_table *functions);

/*
 * Handles the messages that have arrived, and returns false if there were none. It stops after a
 * lease that was being awaited. It may free functions and unmap slabs, and it ends the executor if
 * a message cannot be carried out.
 */
bool control_poll(struct control *control);
