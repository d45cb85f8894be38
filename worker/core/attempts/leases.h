/*
 * Memory for running tasks. An executor allocates from the front of its launch's reservation or of
 * its own lease, without waiting for the worker, and reports each allocation. When neither has
 * enough left, it gives up the lease, asks for another, and waits for a `lease` message. Host
 * memory is asked for a block at a time: by `need_host_block`, or by an executor of CPU tasks as a
 * lease of just that size.
 */
#pragma once

#include "worker/core/executors/executor.h"

struct pipeline;

/* ---- The executor's messages. Each handler fails if its message cannot be true. ---- */

/* Cuts the allocation off the lease or the reservation, and gives that block to the attempt. */
bool lease_on_allocated(struct executor *executor, const struct msg_allocated *allocated,
                        struct error *err);

/*
 * Requests `size` bytes for a launch. `purpose` is ROOM_FOR_HOST_BLOCK, or ROOM_FOR_LEASE, which
 * also ends the executor's present lease.
 */
bool lease_on_need(struct pipeline *pipeline, struct executor *executor, enum room_purpose purpose,
                   uint64_t launch, uint64_t size, struct error *err);

/* Ends the executor's lease, and requests the reservation of a launch that has moved its inputs. */
bool lease_on_inputs_moved(struct pipeline *pipeline, struct executor *executor,
                           const struct msg_inputs_moved *moved, struct error *err);

/* Forgets the last refusal, since the executor has freed memory and is about to ask again. */
void lease_on_trimmed(struct pipeline *pipeline, struct executor *executor);

/* Frees what is left of the executor's lease, if it has one. */
void lease_end(struct pipeline *pipeline, struct executor *executor);

/* ---- Answers to those requests. Each takes `block`, which is NULL if there is no room. ---- */

void lease_answer(struct executor *executor, struct block *block);
void lease_answer_reservation(struct pipeline *pipeline, struct executor *executor,
                              struct block *block);
void lease_answer_host_block(struct pipeline *pipeline, struct executor *executor,
                             struct block *block);
