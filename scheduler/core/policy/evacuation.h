/*
 * Empties a draining worker: its buffers are copied to other workers, and it is then told to exit.
 * policy/availability.h starts the draining, and keeps new tasks away.
 */
#pragma once

#include "scheduler/core/model/reply.h"

struct buffer;
struct worker;

/* Notes that a client waits for the worker to be drained. */
void evacuation_add_waiter(struct worker *worker, struct reply_to to);

/* Notes that the worker itself has asked to be drained, because it has been told to stop. */
void evacuation_note_stopping(struct worker *worker);

/*
 * Moves one slice of the worker's replicas, and dismisses the worker if it is empty. Call it when
 * `worker->evacuation.next_at` has come.
 */
void evacuation_run(struct scheduler *scheduler, struct worker *worker);

/*
 * Puts off the evacuation of a buffer's holders, after another worker has failed to fetch it. That
 * would most likely fail again at once.
 */
void evacuation_back_off(const struct scheduler *scheduler, const struct buffer *buffer);

/* Replies to the clients that wait for a worker which is leaving, drained or not. */
void evacuation_on_worker_left(struct scheduler *scheduler, struct worker *worker);
