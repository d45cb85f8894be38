/*
 * The worker's logic. It takes events, which carry the time, and answers with actions. It does no
 * I/O and reads no clock. It knows memory only as slabs and offsets, and never touches a byte.
 */
#pragma once

#include "common/device/device.h"
#include "proto/codec/message.h"
#include "worker/ipc/claims.h"

struct worker_core;

struct worker_options {
    const char *name, *device; /* must outlive the core */
    uint64_t memory_limit, memory_timeout, idle_timeout, spin;
    size_t max_executors;
    bool is_gpu;
    const char *nvrtc_library, *kernel_cache; /* for executors */
    uint64_t host_limit, disk_limit;          /* for what is spilled; either may be 0 */
    const char *spill_dir;                    /* only to be named in messages */
};

enum medium {
    IN_POOL,
    IN_HOST,
    ON_DISK,
    NOWHERE
};

/* What is on disk has a checksum for each part of this size. */
#define CHECKSUM_GRAIN (2 * MIB)

static inline size_t checksum_count(uint64_t size)
{
    return round_up(size, CHECKSUM_GRAIN) / CHECKSUM_GRAIN;
}

/* Where all the bytes of a buffer are. Host memory and the disk are one range of offsets each. */
struct extent {
    enum medium medium;
    uint64_t slab, offset, size;
    uint64_t *checksums; /* on disk: for the driver to fill when it writes, and to check against */
};

/* Bytes to copy in the background. A move from the disk to NOWHERE gives that space back. */
struct move {
    struct extent from, to;
};

/* Keeps some of a buffer still while a transfer reads or writes it. The core owns it. */
struct pin {
    uint64_t slab, offset, size;
    struct extent whole; /* which says in what medium */
};

struct worker_event {
    enum {
        SCHEDULER_SENT,      /* `messages` */
        SCHEDULER_RESTARTED, /* `id` of its incarnation, and the driver's `messages`, `join` first
                              */
        CLIENT_OFFERED,      /* `id` of the client, `offer` */
        EXECUTOR_STARTED,    /* `id`, and `claims`, which last until it has exited */
        EXECUTOR_SENT,       /* `id`, `messages` */
        EXECUTOR_EXITED,     /* `id`, `failure`: it has been reaped, or could not be started */
        SLAB_CREATED,        /* `id`, and `handle` or `failure` */
        SLAB_DESTROYED,      /* `id` */
        TRANSFER_ENDED,      /* `pin`, and `failure` or NULL */
        TRANSFER_RELEASED,   /* `pin`, which is freed */
        PIN_SPOILED,         /* `pin`, `failure`: what it has on disk cannot be read */
        MOVE_ENDED,          /* `move`, which is freed, and `failure` or NULL */
        WORKER_TURN_ENDED,   /* no more events for now, or the deadline has come */
    } kind;
    uint64_t now;
    uint64_t id;
    struct span messages, handle;
    const struct msg_offer *offer;
    struct claims *claims;
    struct pin *pin;
    struct move *move;
    const struct error *failure;
};

struct worker_action {
    enum {
        START_EXECUTOR, /* `id`, for the runtime that `function` names */
        KILL_EXECUTOR,  /* `id` */
        CREATE_SLAB,    /* `id`, `size` */
        DESTROY_SLAB,   /* `id`: no executor has it mapped */
        FETCH,          /* `buffer` from the peer `id` at `address`, into `pin` */
        MOVE,           /* `move` */
        RELEASE_HOST,   /* nothing is in host memory any more */
    } kind;
    uint64_t id, size, buffer;
    const struct msg_function *function;
    const char *address;
    struct pin *pin;
    struct move *move;
};

/* What the core has to say. The driver takes from the front of these. */
struct executor_outboxes {
    struct bytes control, work; /* work may be sent only while control is empty */
};

struct worker_core *worker_core_create(const struct worker_options *options);

/* Every executor must have exited, every move have ended, and every pin have been released. */
void worker_core_destroy(struct worker_core *core);

/* An error is the fault of whoever sent the messages. */
bool worker_step(struct worker_core *core, const struct worker_event *event, struct error *err);

/* Pins what a peer asks for, to be ended and released like a fetch; or says why not. */
struct pin *worker_serve(struct worker_core *core, const struct msg_fetch *fetch,
                         struct error *err);

/*
 * Actions come only of WORKER_TURN_ENDED, and must all be taken before any other event than their
 * own results. False when there are no more.
 */
bool worker_next_action(struct worker_core *core, struct worker_action *action);

struct bytes *worker_outbox(struct worker_core *core);
struct executor_outboxes *worker_executor_outboxes(struct worker_core *core, uint64_t executor);

/* Why it cannot spill, or "". */
const char *worker_problem(const struct worker_core *core);

/* Whether the scheduler has told it to exit. */
bool worker_is_dismissed(const struct worker_core *core);

/* The size of its pool, or NEVER while tasks or executors may hold more of the device than that. */
uint64_t worker_held_bytes(const struct worker_core *core);

/* When a turn must end even if nothing has happened, or NEVER. */
uint64_t worker_deadline(const struct worker_core *core);
