/*
 * Futures: the client's records of buffers that exist or will. The answer to a request and a claim
 * on a cluster lock are futures too. A future has ended once it is ready or has failed.
 *
 * A future lasts until the program releases it or disconnects. The lock guards its fields, but its
 * `client`, `id` and `is_lock_claim` are fixed before the program gets it. Once it has been ready,
 * its `size` and `layout` never change, and neither does a `value` that has been set.
 */
#pragma once

#include "client/lib/base/first_cause.h"
#include "proto/codec/handle.h"
#include "proto/codec/message.h"

#include <treadle/treadle.h>

/* What the scheduler has last said about where a buffer is. Transfers act on it. */
struct buffer_state {
    uint64_t holder;         /* a worker that has the buffer, or that is to take a put; or 0 */
    uint64_t stored_as;      /* the holder's id for the buffer, which differs after a lookup */
    uint32_t holder_version; /* rises whenever the scheduler names a holder, even the same one */
    bool is_ready;
    bool is_inline; /* the future's `value` has the contents, so nothing needs to be fetched */
};

struct treadle_future {
    treadle_client *client;
    uint64_t id;
    struct buffer_state state;
    struct first_cause *failure; /* or NULL. A ready future fails too if its data is lost */
    uint64_t size;
    void *value;                /* the contents, if they came inline and are not empty; or NULL */
    treadle_layout *layout;     /* or NULL */
    bool is_lock_claim;         /* it stands for a claim on a cluster lock, and has no buffer */
    bool is_watched;            /* it is to join the list of ended futures when it ends */
    treadle_future *next_ended; /* in that list */
};

/* ---- The table of a client's futures ---- */

/* Creates the table, before the I/O thread starts. Returns false if memory runs out. */
bool futures_init(treadle_client *client);

/* Frees the table with every future in it, once no other thread uses the client. */
void futures_free(treadle_client *client);

/* ---- These need the lock ---- */

/* Adds a pending future to the table. Returns NULL if memory runs out. */
treadle_future *future_create(treadle_client *client, uint64_t id);

/* Removes a future from the table and frees it, without a word to the scheduler. */
void future_destroy(treadle_future *future);

static inline bool future_has_ended(const treadle_future *future)
{
    return future->state.is_ready || future->failure;
}

/* Whether the future is known to be an actor's handle, which it is not before it is ready. */
static inline bool future_is_handle(const treadle_future *future)
{
    return future->layout && future->layout->tag == HANDLE_TAG;
}

/* Fails, with the first cause, if the future has failed. A pending future passes. */
bool future_check_failure(const treadle_future *future, struct error *err);

/*
 * Waits, on a program thread, until the future has ended, whether it is ready or has failed. Fails
 * only at the deadline or on an interrupt, with TREADLE_TIMEOUT.
 */
bool future_await_end(treadle_future *future, uint64_t deadline, struct error *err);

/*
 * Puts the future on the list of ended futures as soon as it has ended, which may be at once. It
 * must not be watched again or released until futures_take_ended() has given it.
 */
void future_watch(treadle_future *future);

/* Whether any watched future has yet to end. */
bool futures_any_watched(const treadle_client *client);

/* Whether the list of ended futures has any. */
bool futures_any_ended(const treadle_client *client);

/* Moves up to `capacity` futures off that list, the latest to end first, and returns how many. */
size_t futures_take_ended(treadle_client *client, treadle_future **ended, size_t capacity);

/*
 * Appends `release` messages to the outbox, for the futures that have been released since the last
 * call. Returns false, and changes nothing, if memory runs out.
 */
bool futures_encode_releases(treadle_client *client);

/* ---- These are for a program thread that does not hold the lock ---- */

/* Checks a public call's client and futures. Each must be a buffer's future, of that client. */
bool futures_check(const treadle_client *client, treadle_future *const *futures, size_t count,
                   struct error *err);

/* Waits until the future has ended. Fails at the deadline, or if the future has failed. */
bool future_wait(treadle_future *future, uint64_t deadline, struct error *err);

/* A ready future's contents, which the future owns; or an empty span unless they came inline. */
struct span future_inline_value(const treadle_future *future);

/* The id under which workers hold the buffer of a ready future. */
uint64_t future_stored_as(const treadle_future *future);

/*
 * ---- These are for the I/O thread, and need the lock ----
 *
 * The caller wakes the threads that wait. A message about a released future is ignored.
 */

bool futures_on_ready(treadle_client *client, const struct msg_ready *ready, struct error *err);
bool futures_on_failed(treadle_client *client, const struct msg_failed *failed, struct error *err);

/*
 * Notes which worker is to take a put. Returns false if the put's future is ready already, or has
 * been released.
 */
bool futures_on_upload(treadle_client *client, const struct msg_upload *upload);

/* Fails every pending future with the client's `end_reason`. Call it only once. */
void futures_on_session_end(treadle_client *client);
