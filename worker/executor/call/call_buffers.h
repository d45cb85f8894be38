/* The part of the task API that gives a task its inputs, its outputs and its scratch memory. */
#pragma once

#include "worker/executor/call/call.h"

enum placement {
    PLACE_IN_HEAP,
    PLACE_IN_POOL
};

/* Where an output of host data belongs. A small one stays in the heap, to be sent in a message. */
static inline enum placement call_buffers_final_placement(uint64_t size)
{
    return size > INLINE_LIMIT ? PLACE_IN_POOL : PLACE_IN_HEAP;
}

/* Fills in the members of `api` that deal with buffers. */
void call_buffers_install(treadle_call *api);

/*
 * Allocates `size` bytes for one of the launch's outputs, and marks the output as made. It does not
 * free any data that the output had. If it returns false, the task has failed or has been starved.
 */
bool call_buffers_make_output(struct call *call, struct launch_output *output, uint64_t size,
                              enum placement placement);

/*
 * Moves into the pool the outputs in the heap that are too large to be sent in a message. Call it
 * when the function has succeeded. It may still fail or starve the task.
 */
void call_buffers_finish(struct call *call);
