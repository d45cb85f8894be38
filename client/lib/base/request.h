/*
 * Requests: messages that the scheduler answers. It answers as it would for a buffer, with `ready`
 * or `failed`, so each request has a future, whose inline value is the answer's contents.
 *
 * These functions are for program threads. Each takes `body`, the struct of a message of that
 * `type`, and `id_field`, which points at the field of `body` that is to get the future's id. Each
 * first waits for room, as client_await_room() does, unless it is a `barrier`. The caller must
 * release the future that it gets. After a failure it gets NULL.
 */
#pragma once

#include "proto/codec/message.h"

#include <treadle/treadle.h>

/* Appends a request to the outbox. The caller holds the lock, and must wake the I/O thread. */
treadle_future *request_enqueue(treadle_client *client, enum message_type type, void *body,
                                uint64_t *id_field, struct error *err);

/* Sends a request, and does not wait for the answer. The caller must not hold the lock. */
treadle_future *request_send(treadle_client *client, enum message_type type, void *body,
                             uint64_t *id_field, struct error *err);

/*
 * Sends a request, and waits for the answer until `deadline`, or for ROUND_TRIP_TIMEOUT if that is
 * longer. The future that it returns is ready. If the scheduler restarts meanwhile, the request is
 * sent again, so it must be safe to repeat. The caller must not hold the lock.
 */
treadle_future *request_send_and_wait(treadle_client *client, enum message_type type, void *body,
                                      uint64_t *id_field, uint64_t deadline, struct error *err);
