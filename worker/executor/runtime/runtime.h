/*
 * The part of the executor that deals with the worker and the device, and runs no user code. The
 * main loop drives it between tasks. A task that has to wait for memory drives it too, so that
 * earlier launches are still reported and control messages still handled in the meantime.
 *
 * A runtime lasts as long as the process, and must not be moved. One thread at a time may use it.
 */
#pragma once

#include "worker/executor/runtime/checked_device.h"
#include "worker/executor/runtime/control.h"
#include "worker/executor/runtime/function_table.h"
#include "worker/executor/runtime/lane_table.h"
#include "worker/executor/runtime/leftovers.h"
#include "worker/executor/runtime/mapped_pool.h"
#include "worker/executor/runtime/parent.h"
#include "worker/executor/runtime/reporter.h"
#include "worker/ipc/channel.h"

struct runtime {
    struct channel channel;
    struct reporter reporter;
    struct checked_device device;
    struct mapped_pool pool;
    struct function_table functions;
    struct lane_table lanes;
    struct control control;
    struct leftovers leftovers;
    struct parent parent;
    uint64_t last_active; /* when a launch last began or was reported, or a lease was requested */
};

/* Opens the channel that the process has inherited. The worker's first message opens the device. */
bool runtime_init(struct runtime *runtime, struct error *err);

/* Notes some activity, after which runtime_wait() spins for a while instead of sleeping. */
static inline void runtime_note_activity(struct runtime *runtime, uint64_t now)
{
    runtime->last_active = now;
}

/* Reports the launches that have ended, and flushes all reports. Returns true if any had ended. */
bool runtime_report_ended(struct runtime *runtime);

/*
 * Waits until there may be something to do: a message in one of the rings of the set
 * `rings_to_read`, or a launch that has ended. Soon after any activity, it only yields the core.
 */
void runtime_wait(struct runtime *runtime, unsigned rings_to_read);

/* Waits until all of the lane's launches in flight have ended and have been reported. */
void runtime_await_lane(struct runtime *runtime, const struct lane *lane);

/*
 * Gives up the lease, and waits for the worker to send another, which is empty if the pool has no
 * room. The caller has just added the report that asks for it. Control messages are handled during
 * the wait, so any function that is not held may have been freed by the time this returns.
 */
void runtime_await_lease(struct runtime *runtime);

/* Waits in the same way for a host block. Returns its address, or NULL if there is no room. */
char *runtime_await_host_block(struct runtime *runtime);

/*
 * Brings `value` to a meeting of the launch's group, and waits in the same way for the other ranks.
 * The answer is valid until the next meeting.
 */
const struct meeting *runtime_meet(struct runtime *runtime, uint64_t launch, struct span value);
