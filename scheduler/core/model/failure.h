/*
 * A failure is the first cause of something going wrong. Every buffer that fails because of it
 * shares the one record, which is reference counted.
 */
#pragma once

#include "proto/codec/message.h"

struct client;
struct scheduler;
struct task;
struct worker;

struct failure {
    size_t references;
    treadle_status status;
    uint64_t task;                     /* the id of the task that failed first */
    uint64_t rank, ranks;              /* its place in its group, and the size of that; or 0 */
    char *function, *worker, *message; /* the first two may be "" */
    struct span detail;                /* for the client, such as a Python exception */
    bool is_only_a_reason; /* no task failed: it says why a buffer cannot be made again */
};

/* Both return a failure with one reference. `worker` may be NULL. */
struct failure *failure_create(const struct task *task, const struct worker *worker,
                               const struct error *cause);
struct failure *failure_from_message(const struct msg_failed *message);

/* Adds a reference, and returns `failure`. */
static inline struct failure *failure_retain(struct failure *failure)
{
    failure->references++;
    return failure;
}

/* Drops a reference, and frees the failure if that was the last. `failure` may be NULL. */
void failure_release(struct failure *failure);

/* Appends the journal's `failed` record for the buffer `id`. */
void failure_encode(struct bytes *out, uint64_t id, const struct failure *failure);

/* Tells a client that the buffer or request which it knows as `id` has failed. */
void failure_send(struct scheduler *scheduler, struct client *client, uint64_t id,
                  const struct failure *failure);
