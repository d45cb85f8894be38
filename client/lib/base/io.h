/*
 * What a client's I/O thread owns: its event loop, and its links to the scheduler and the workers.
 * Only that thread uses this state, so it needs no lock. Other threads use only the wakeup, to get
 * the I/O thread's attention, and read `loop.spin` and `node.name`, which do not change.
 */
#pragma once

#include "common/base/bytes.h"
#include "common/base/map.h"
#include "common/os/loop.h"
#include "proto/session/uplink.h"
#include "proto/transfer/exchange.h"

#include <stdatomic.h>

/* A libuv wakeup that a thread may safely try to use while another thread is closing it. */
struct io_wakeup {
    uv_async_t handle;
    atomic_uint user_count; /* threads that are inside io_wake() */
    atomic_bool is_disabled;
};

struct io {
    struct io_wakeup wakeup;
    struct loop loop;
    struct node node;
    struct uplink uplink;     /* the session with the scheduler */
    struct exchange exchange; /* the transfers to and from workers */
    struct decoder decoder;   /* for the scheduler's messages */
    struct bytes outbox;      /* messages that go to the scheduler at the end of this turn */
    struct map addresses;     /* each worker's address, as a string that the map owns */
    bool is_stopping;         /* the loop has had its last turn */
};

/* ---- For any thread, with or without the client's lock ---- */

/*
 * Prepares the loop and the wakeup, before the I/O thread starts. The loop calls `on_turn_end` at
 * the end of every turn, and polls for `spin` after activity. After a success, the caller must call
 * io_close() once the loop is no longer running.
 */
bool io_open(struct io *io, uint64_t spin, void (*on_turn_end)(struct loop *), struct error *err);
void io_close(struct io *io);

/* Makes the I/O thread take a turn soon. It does nothing after io_disable_wakeups(). */
void io_wake(struct io *io);

/*
 * Makes io_wake() do nothing from now on, and waits for the threads that are inside it. Returns
 * false at once if wakeups were disabled already.
 */
bool io_disable_wakeups(struct io *io);

/* Wakes the I/O thread although wakeups are disabled. Only the thread that disabled them may. */
void io_wake_to_stop(struct io *io);

/* ---- For the I/O thread ---- */

/* Remembers a copy of a worker's address. A `worker` of 0 stands for none, and is ignored. */
bool io_set_address(struct io *io, uint64_t worker, const char *address, struct error *err);

/* A worker with its latest address, which stays valid until the next io_set_address(). */
struct peer_contact io_find_holder(const struct io *io, uint64_t worker);
