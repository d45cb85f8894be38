/*
 * The worker's core, which makes all of the worker's decisions. A driver gives it events, which
 * carry the time, and gets back actions and messages to send. The core does no I/O, reads no clock
 * and never touches a buffer's bytes, so the simulator can drive it just as the daemon does.
 *
 * The driver works in turns. It passes on any number of events, and then WORKER_TURN_ENDED. It then
 * performs the actions, sends what is in the outboxes, and sets a timer for worker_deadline().
 * All calls must come from one thread, and the core never calls the driver.
 */
#pragma once

#include "proto/codec/message.h"
#include "worker/core/model/action.h"
#include "worker/core/model/extent.h"
#include "worker/core/model/options.h"
#include "worker/ipc/claims.h"

struct pipeline;
struct worker_core;

/* Each comment names the fields that the event uses. */
enum worker_event_kind {
    /* The scheduler has sent `messages`. */
    SCHEDULER_SENT,
    /* The scheduler has restarted as incarnation `id`. `messages` introduce the worker to it. */
    SCHEDULER_RESTARTED,
    /* The client `id` has made an `offer`. */
    CLIENT_OFFERED,

    /* The executor `id` is running. Its `claims` must last until EXECUTOR_EXITED. */
    EXECUTOR_STARTED,
    /* The executor `id` has sent `messages`. */
    EXECUTOR_SENT,
    /*
     * The executor `id` has been reaped, or could not be started. `failure` says how it ended. If
     * the kernel has killed it for lack of RAM, `size` is the most that it had, and otherwise 0.
     */
    EXECUTOR_EXITED,

    /* The slab `id` exists and has this `handle`, unless there is a `failure`. */
    SLAB_CREATED,
    /* The slab `id` has been freed. */
    SLAB_DESTROYED,
    /*
     * The driver's answer to MEASURE_DEVICE, which it gives at once: `size` bytes of the device are
     * free, and other programs hold `foreign_bytes`, which is 0 if that is not known.
     */
    DEVICE_MEASURED,
    /*
     * The driver's answer to FIND_PORT, which it gives at once: the port is `size`, or 0 for none.
     */
    PORT_FOUND,

    /* The transfer that has `pin` is over. It has succeeded unless there is a `failure`. */
    TRANSFER_ENDED,
    /* After TRANSFER_ENDED: nothing will touch what `pin` holds again. The core frees the pin. */
    TRANSFER_RELEASED,
    /* What `pin` holds on disk cannot be read, as `failure` explains. */
    PIN_UNREADABLE,
    /* `move` is over, and the core frees it. It has succeeded unless there is a `failure`. */
    MOVE_ENDED,

    /* There are no more events for the moment, or the deadline has come. */
    WORKER_TURN_ENDED,
};

/* The core copies what it needs of `messages`, `handle`, `offer` and `failure`. */
struct worker_event {
    enum worker_event_kind kind;
    uint64_t now;
    uint64_t id, size, foreign_bytes;
    struct span messages, handle;
    const struct msg_offer *offer;
    struct claims *claims;
    struct pin *pin;
    struct move *move;
    const struct error *failure;
};

struct worker_core *worker_core_create(const struct worker_options *options);

/* Every executor must have exited, every move have ended, and every pin have been released. */
void worker_core_destroy(struct worker_core *core);

/*
 * Handles one event. Only SCHEDULER_SENT and EXECUTOR_SENT can fail, when the sender has broken the
 * protocol; the messages before the bad one have then taken effect. Otherwise `err` may be NULL.
 */
bool worker_step(struct worker_core *core, const struct worker_event *event, struct error *err);

/*
 * Pins the range of a buffer that a peer asks for, or fails if the worker cannot serve it. The
 * driver must give the pin back with TRANSFER_ENDED and then TRANSFER_RELEASED.
 */
struct pin *worker_serve(struct worker_core *core, const struct msg_fetch *fetch,
                         struct error *err);

/*
 * Takes the next action, or returns false if there is none. Only WORKER_TURN_ENDED causes actions.
 * Until the driver has taken them all, it may pass on no events but their own results.
 */
bool worker_next_action(struct worker_core *core, struct worker_action *action);

/* The encoded messages for the scheduler. The driver sends them, and may add its own. */
struct bytes *worker_outbox(struct worker_core *core);

/* The outboxes of an executor, which last until its EXECUTOR_EXITED. */
struct executor_outboxes *worker_executor_outboxes(struct worker_core *core, uint64_t executor);

/*
 * Returns the id of an executor whose outboxes have grown since it was last returned, or 0 if there
 * is none. The driver must itself remember those whose outboxes it could not empty.
 */
uint64_t worker_next_recipient(struct worker_core *core);

/* When the next turn must end even if no event comes, or NEVER. */
uint64_t worker_deadline(const struct worker_core *core);

/* Why the worker cannot spill, or "" if it can. */
const char *worker_problem(const struct worker_core *core);

/* Whether the scheduler has told the worker to exit. */
bool worker_is_dismissed(const struct worker_core *core);

#define HELD_BYTES_UNKNOWN UINT64_MAX

/*
 * How much of the device the worker holds, which is the size of its pool. While tasks or executors
 * may hold more than that, it returns HELD_BYTES_UNKNOWN.
 */
uint64_t worker_held_bytes(const struct worker_core *core);

/* A way in to all of the core's records, for the simulator to check them. */
const struct pipeline *worker_core_pipeline(const struct worker_core *core);
