/* The worker's driver: what its files share. It turns I/O into the core's events, and back. */
#pragma once

#include "common/base/must.h"
#include "common/daemon/daemon.h"
#include "common/daemon/heap_trimmer.h"
#include "proto/session/uplink.h"
#include "proto/transfer/exchange.h"
#include "worker/driver/gpu_monitor.h"
#include "worker/driver/spill_store.h"

/* As many as libuv has threads. */
enum {
    MOVER_COUNT = 4
};

struct mover {
    bool is_busy;
    struct spill_tools tools;
};

/* One life of a worker: from looking for a scheduler until it stops, or loses that scheduler. */
struct daemon {
    const struct settings *settings;
    struct device *device;
    struct spill_store *store;
    uint64_t memory_limit;

    struct logger log;
    struct loop loop;
    struct stop_watcher stop;
    struct node node;
    struct uplink uplink;
    struct exchange exchange;
    struct address_text address; /* where peers find it */

    struct worker_core *core;
    bool has_news; /* for the core, since its last turn */
    uv_timer_t timer;
    uint64_t deadline;

    struct list children;
    struct map slabs;
    struct mover movers[MOVER_COUNT];
    struct list chores; /* that wait for a mover */
    bool has_problem;
    struct heap_trimmer trimmer;
    struct lookout lookout;
    uv_timer_t drain_timer;
    uint64_t draining_since; /* 0 until it is */
    bool has_joined, is_stopping;
    struct error ending;
};

/* ---- daemon.c ---- */

/* True if it was stopped by a signal, or dismissed. The caller fills in the first four fields. */
bool daemon_run(struct daemon *daemon, struct error *err);

/* Stamps the event with the time. `err` may be NULL for an event that carries no messages. */
bool tell_core(struct daemon *daemon, struct worker_event event, struct error *err);

/* ---- children.c: executors as processes ---- */

void child_start(struct daemon *daemon, uint64_t id, const struct msg_function *runtime);
void child_kill(struct daemon *daemon, uint64_t id);
void children_flush(struct daemon *daemon);
/* Kills them all, and runs the loop until they have been reaped. */
void children_stop(struct daemon *daemon);

/* ---- slabs.c: slabs as memory ---- */

void slab_create(struct daemon *daemon, uint64_t id, uint64_t size);
void slab_destroy(struct daemon *daemon, uint64_t id);
/* Frees those that were waiting for peers to drop their mappings. */
void slabs_reap(struct daemon *daemon);
void slabs_destroy_all(struct daemon *daemon);
struct region region_of(const struct daemon *daemon, uint64_t slab, uint64_t offset, uint64_t size);

/* ---- movers.c: moves as work in the background ---- */

void move_start(struct daemon *daemon, struct move *move);
/* Checks what a pin holds on disk, and then resumes the transfer. */
void verification_start(struct daemon *daemon, struct pin *pin, struct transfer *transfer);
/* Cancels those that have not begun, and runs the loop until the others have ended. */
void movers_stop(struct daemon *daemon);

/* ---- transfers.c: pins as transfers ---- */

extern const struct exchange_events transfer_events;
void fetch_start(struct daemon *daemon, const struct worker_action *fetch);
