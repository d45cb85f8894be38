/*
 * The pool as malloc() and free(), for the array libraries of Python tasks.
 *
 * A piece starts as a block of the running launch. If it is freed it serves again in that task, or
 * goes back to the worker when room is short. If it is still in use when the task ends, the worker
 * is told to keep it.
 */
#pragma once

#include "worker/executor/executor.h"

/* A zeroed one is ready for use. */
struct allocator {
    struct map pieces;          /* by address */
    VEC(struct piece *) fresh;  /* those that are blocks of the running launch */
    VEC(struct piece *) unused; /* those that have been freed */
};

/* NULL if the pool has no room. A piece is used again only on the stream that it was made for. */
void *allocator_take(struct allocator *allocator, struct call *call, uint64_t size, void *stream);

/* Needs no running task. Ignores an address that is not a piece's. */
void allocator_give(struct allocator *allocator, const void *address);

/* Makes a piece of an input that is in the pool, so that it stays until it is given back. */
void allocator_keep_input(struct allocator *allocator, struct call *call, size_t input);

/*
 * Makes an output of the memory at `address`, if that is a fresh piece. Should the piece not have
 * been given back by the task's end, the output becomes a copy of it.
 */
bool allocator_offer(struct allocator *allocator, struct value *output, void *address,
                     uint64_t size);

/* Gives unused pieces back to the worker, if `size` bytes are not at hand. */
void allocator_make_room(struct allocator *allocator, struct call *call, uint64_t size);

/* Ends a task, once the device has done all its work. */
void allocator_settle(struct allocator *allocator, struct call *call);

/* Waits for all of the device's streams. The executor dies if their work has failed. */
void await_device(struct executor *executor);

/* Copies after all that has been enqueued on any stream, and waits. */
void copy_in_order(struct executor *executor, void *to, const void *from, uint64_t size);
