/*
 * What the executor remembers of a launch: its outcome, its outputs and its times. A record stays
 * after the launch has been reported, because later launches of the lane may read the outputs. It
 * is used again for the launch that comes LAUNCH_WINDOW places later.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/vec.h"
#include "worker/executor/runtime/reporter.h"
#include "worker/executor/runtime/stream_tracker.h"
#include "worker/ipc/launch.h"

/* Where the bytes of an input or an output lie. */
enum placement {
    PLACE_IN_HEAP, /* this process's own */
    PLACE_IN_POOL,
    PLACE_IN_HOST_SLAB, /* a GPU worker's host memory */
};

/* An output of a launch. It owns its layout, and also its data if the data is in the heap. */
struct launch_output {
    bool is_made;
    enum placement placement;
    char *data;
    uint64_t size;
    struct span layout; /* encoded; empty if the output has none */

    /* An output in a slab has one of these two numbers, which count from 1. The other is 0. */
    uint64_t block_number; /* a block that the launch has allocated */
    uint64_t input_number; /* an input that the launch has overwritten */
};

struct launch_record {
    uint64_t id;
    uint64_t function_id;
    enum outcome outcome; /* OUTCOME_DONE until something goes wrong */
    VEC(struct launch_output) outputs;
    bool has_copied_inputs; /* some of the task's allocations were for copies of its inputs */
    struct launch_timing timing;

    /* These describe a failure. The record owns the message and the detail until it is reported. */
    treadle_status status;
    char *message;
    struct span detail;
    uint64_t wanted_bytes; /* as in the `finished` message */
};

/* Prepares the record for a new launch, and frees the outputs of the launch that had it before. */
void launch_record_reset(struct launch_record *launch, uint64_t id, uint64_t function_id);

/* Gives the launch its outputs, none of which has been made yet. */
void launch_record_add_outputs(struct launch_record *launch, size_t count);

/* Frees the outputs, and leaves the launch with none. Their blocks are the worker's to free. */
void launch_record_clear_outputs(struct launch_record *launch);

/* Whether nothing has gone wrong with the launch so far. */
static inline bool launch_record_is_ok(const struct launch_record *launch)
{
    return launch->outcome == OUTCOME_DONE;
}

/* Fails the launch, unless something has gone wrong with it already: the first cause stands. */
void launch_record_fail(struct launch_record *launch, const struct error *cause);

/*
 * Notes that the launch's failure was caused by a full GPU, so that the worker can make room and
 * run it again. `wanted_bytes` is as in the `finished` message. A launch that has not failed is
 * left.
 */
void launch_record_blame_full_gpu(struct launch_record *launch, uint64_t wanted_bytes);

/* Whether the launch has been refused memory, in the pool or outside it, and so may run again. */
static inline bool launch_record_lacked_memory(const struct launch_record *launch)
{
    return launch->outcome == OUTCOME_STARVED || launch->outcome == OUTCOME_OUT_OF_MEMORY;
}

/* Attaches a copy of `detail`, which is for the client, to a launch that is about to be failed. */
void launch_record_set_detail(struct launch_record *launch, struct span detail);

/* Notes that the launch's function will not be called. */
static inline void launch_record_skip(struct launch_record *launch)
{
    launch->outcome = OUTCOME_SKIPPED;
}

/* Notes that the pool has refused an allocation. This overrides a failure: the task runs again. */
static inline void launch_record_starve(struct launch_record *launch)
{
    launch->outcome = OUTCOME_STARVED;
}

/* Notes that the call goes on in the background, and has no outputs yet. */
static inline void launch_record_suspend(struct launch_record *launch)
{
    launch->outcome = OUTCOME_SUSPENDED;
}

static inline void launch_record_note_copied_inputs(struct launch_record *launch)
{
    launch->has_copied_inputs = true;
}

/* Adds the launch's `result` and `finished` messages to the reporter's outbox. */
void launch_record_report(struct launch_record *launch, uint64_t ended_at,
                          struct reporter *reporter);
