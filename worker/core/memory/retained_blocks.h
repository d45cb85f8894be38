/*
 * Memory that an executor keeps using after its task has ended. A Python object can outlive
 * its task: a model, or an input that has been put in a cache. The memory behind it stays where it
 * is, and stays counted, until the executor releases it or has exited.
 */
#pragma once

#include "proto/codec/message.h"

struct executor;
struct memory;

/*
 * Handles an executor's `retain_block`. Fails unless the message has an unused id, and names a
 * block that the launch has allocated, or an input of the launch that lies in a slab.
 */
bool retained_blocks_add(struct memory *memory, struct executor *executor,
                         const struct msg_retain_block *message, struct error *err);

/* Handles `release_block`, which may free a replica. Fails if the executor retains no such id. */
bool retained_blocks_release(struct memory *memory, struct executor *executor, uint64_t id,
                             struct error *err);

/* Whether any of what the executor retains lies in host memory. */
bool retained_blocks_use_host_memory(const struct executor *executor);

/* Releases all that an executor retained, once it has exited. */
void retained_blocks_free(struct memory *memory, struct executor *executor);
