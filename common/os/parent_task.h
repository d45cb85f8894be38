/*
 * How a client that runs inside an executor works with that executor. The two are in different
 * libraries, so they meet only through this table of functions, which the executor fills in and the
 * public headers call a treadle_parent. It lasts as long as the process. Any thread may use it.
 */
#pragma once

#include "common/base/list.h"

#include <stdint.h>
#include <treadle/types.h>

/* The task that the executor is running, or the actor that it holds. */
struct parent_task {
    uint64_t attempt; /* 0 between tasks */
    uint64_t client;  /* that has submitted it, or the latest task */
    uint64_t depth;
    int32_t priority;
};

enum parent_event {
    PARENT_SUCCEEDED,
    PARENT_FAILED,
    PARENT_GOES_ON, /* it is an actor, and its constructor or one of its calls has returned */
};

struct parent_listener {
    struct list entry;

    /* Is called whenever a function has returned, and before the executor reports that. */
    void (*on_return)(struct parent_listener *listener, enum parent_event event);
};

struct treadle_parent {
    const char *cluster_file; /* the worker's, with no symbolic links; or NULL */

    struct parent_task (*describe)(treadle_parent *parent);

    /*
     * Once the second has returned, the listener is not being called. Neither may be called by one.
     */
    void (*add_listener)(treadle_parent *parent, struct parent_listener *listener);
    void (*remove_listener)(treadle_parent *parent, struct parent_listener *listener);

    /*
     * The task gives up its turn for as long as any thread is between these two. The first returns
     * the number to pass to the second, or 0 if no function is running.
     */
    uint64_t (*begin_wait)(treadle_parent *parent);
    void (*end_wait)(treadle_parent *parent, uint64_t wait);

    /* Lets the executor answer its worker, which may want memory back. Call it often in a wait. */
    void (*tend)(treadle_parent *parent);
};
