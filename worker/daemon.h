/* The worker's driver: what its files share. It turns I/O into the core's events, and back. */
#pragma once

#include "common/daemon.h"
#include "common/must.h"
#include "proto/exchange.h"
#include "proto/uplink.h"
#include "worker/core/core.h"

/* One life of a worker: from looking for a scheduler until it stops, or loses that scheduler. */
struct daemon {
    const struct settings *settings;
    struct device *device;
    uint64_t memory_limit;

    struct logger log;
    struct loop loop;
    struct stop_watcher stop;
    struct node node;
    struct uplink uplink;
    struct exchange exchange;

    struct worker_core *core;
    bool has_news; /* for the core, since its last turn */
    uv_timer_t timer;
    uint64_t deadline;

    struct list children;
    struct map slabs;
    bool has_joined, is_stopping;
    struct error ending;
};

/* ---- daemon.c ---- */

/* True if it was stopped by a signal. The caller fills in the first three fields. */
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
struct region region_of(const struct daemon *daemon, const struct pin *pin);

/* ---- transfers.c: pins as transfers ---- */

extern const struct exchange_events transfer_events;
void fetch_start(struct daemon *daemon, const struct worker_action *fetch);
