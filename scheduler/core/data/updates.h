/*
 * Drops and forecasts: what a worker is told about the buffers that it holds. Both are frequent and
 * small, so a turn's are collected and sent as one message of each sort.
 */
#pragma once

#include "common/base/base.h"

struct buffer;
struct scheduler;
struct worker;

/* Tells the worker to free a buffer. */
void updates_drop(struct scheduler *scheduler, struct worker *worker, uint64_t buffer_id);

/* Tells the worker when a buffer is next read, which is how it chooses what to spill. */
void updates_forecast(struct scheduler *scheduler, struct worker *worker,
                      const struct buffer *buffer);

/* Sends that forecast to the buffer's holders. It does nothing unless the buffer is ready. */
void updates_forecast_to_holders(struct scheduler *scheduler, const struct buffer *buffer);

/*
 * Moves the collected updates to the worker's outbox. Call it before sending any message that must
 * not overtake a drop.
 */
void updates_flush(struct worker *worker);
