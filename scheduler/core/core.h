/*
 * The scheduler's logic. It takes events, which carry the time, and answers with actions. It does
 * no I/O and reads no clock, so the same events always give the same actions.
 */
#pragma once

#include "common/settings.h"
#include "proto/message.h"

struct scheduler;

/* The ids above are those of jobs, each of which is a client with no session. */
#define SESSION_ID_LIMIT (PEER_ID_LIMIT / 2)

struct scheduler_options {
    uint64_t epoch;
    uint64_t client_grace, worker_grace;
    size_t slice; /* how many tasks of a huge graph one turn deals with; 0 for the usual */
    uint64_t lineage_limit, history_limit;
    uint64_t date_offset; /* added to an event's time, it gives nanoseconds since 1970 */
};

struct scheduler_event {
    enum {
        PEER_ARRIVED,      /* a new session, with `role` and `name` */
        PEER_SENT,         /* `messages` */
        PEER_DISCONNECTED, /* its grace period starts */
        PEER_RECONNECTED,
        PEER_LEFT,  /* for good */
        TURN_ENDED, /* no more events for now, or the deadline has come: place tasks */
    } kind;
    uint64_t now;
    uint64_t peer; /* not 0, below SESSION_ID_LIMIT, and not that of another session */
    enum program role;
    const char *name;
    struct span messages;
};

struct scheduler_action {
    enum {
        SEND_OUTBOX, /* take all of `outbox`, before the next step */
        END_SESSION, /* the peer has been forgotten */
    } kind;
    uint64_t peer;
    struct bytes *outbox;
};

struct scheduler *scheduler_create(const struct scheduler_options *options);
void scheduler_destroy(struct scheduler *scheduler);

/* An error is the peer's fault: an arrival is refused, and a sender should be sent away. */
bool scheduler_step(struct scheduler *scheduler, const struct scheduler_event *event,
                    struct error *err);

/* False when there are no more. */
bool scheduler_next_action(struct scheduler *scheduler, struct scheduler_action *action);

/* When a turn must end even if nothing has happened, or NEVER. */
uint64_t scheduler_deadline(const struct scheduler *scheduler);

/* Where a worker listens, or NULL if there is no such worker. */
const char *scheduler_worker_address(const struct scheduler *scheduler, uint64_t id);
