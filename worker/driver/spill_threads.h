/*
 * Does the slow work on spilled buffers in the background: the core's moves, and the checks of what
 * is served from disk. All of these functions belong to the loop's thread.
 */
#pragma once

#include "common/base/list.h"
#include "worker/driver/core_port.h"
#include "worker/driver/slab_store.h"
#include "worker/driver/spill_store.h"

/* As many as libuv's thread pool has. */
enum {
    SPILL_THREAD_COUNT = 4
};

/* A slot for one running operation. Any thread of libuv's pool may be the one that runs it. */
struct spill_thread {
    bool is_busy;
    struct spill_scratch scratch;
};

struct spill_threads {
    /* The owner fills in these, which must outlive the threads. */
    struct core_port *port;
    const struct logger *log;
    uv_loop_t *loop;
    struct spill_store *store;
    const struct slab_store *slabs;

    struct spill_thread threads[SPILL_THREAD_COUNT];
    struct list queue; /* the operations that wait for a thread */
};

void spill_threads_init(struct spill_threads *threads);

/* Performs MOVE. The core gets MOVE_ENDED later. */
void spill_threads_move(struct spill_threads *threads, struct move *move);

/*
 * Checks the bytes that `pin` holds on disk against their checksums, and then resumes the paused
 * `transfer`. If they are damaged, the core gets PIN_UNREADABLE and the transfer fails.
 */
void spill_threads_verify(struct spill_threads *threads, struct pin *pin,
                          struct transfer *transfer);

/* Fails the operations that have not begun, and runs the loop until the others have ended. */
void spill_threads_stop(struct spill_threads *threads);
