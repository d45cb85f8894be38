/*
 * The scheduler's core, which makes all its decisions. It takes events, which carry the time, and
 * answers with actions. It does no I/O and reads no clock, so the same events always give the same
 * actions. The daemon and the simulator both drive it through this header.
 *
 * A *turn* is any number of events, then TURN_ENDED, and then taking all the actions.
 */
#pragma once

#include "common/config/settings.h"
#include "scheduler/core/model/journal_entry.h"
#include "scheduler/core/model/options.h"

struct scheduler;

struct scheduler_event {
    enum {
        PEER_ARRIVED,      /* `peer` has a new session, with `role`, `name` and `is_returning` */
        PEER_SENT,         /* `peer` has sent `messages`, as its batch number `batch` */
        PEER_DISCONNECTED, /* the grace period of `peer` starts */
        PEER_RECONNECTED,  /* `peer` is back within that period */
        PEER_LEFT,         /* `peer` has gone for good */
        TURN_ENDED,        /* there are no more events for now, or the deadline has come */

        /* With a journal, the first two of these come before all other events. */
        JOURNAL_READ,    /* `messages` are the journal's next records */
        JOURNAL_OPENED,  /* all its records have been read */
        JOURNAL_WRITTEN, /* the entry that was filled last is on the disk */
        JOURNAL_FAILED,  /* it is not, for the reason in `name`, and the driver will try again */
    } kind;
    uint64_t now;
    uint64_t peer; /* not 0, below SESSION_ID_LIMIT, and not the id of another session */
    enum program role;
    const char *name;
    struct span messages;
    uint64_t batch;
    bool is_returning; /* the previous scheduler knew the peer, although its journal does not */
};

struct scheduler_action {
    enum {
        SEND_OUTBOX, /* send `peer` all of `outbox` and empty that, before the next event */
        END_SESSION, /* the core has forgotten `peer` */
    } kind;
    uint64_t peer;
    struct bytes *outbox;
};

/* The options are copied. */
struct scheduler *scheduler_create(const struct scheduler_options *options);

/* Frees everything, in whatever state it is, without any action or record coming of that. */
void scheduler_destroy(struct scheduler *scheduler);

/*
 * Handles one event, and keeps none of its pointers. An error is the fault of the peer or the
 * journal: an arrival has been refused, or the driver should end the sender's session.
 */
bool scheduler_step(struct scheduler *scheduler, const struct scheduler_event *event,
                    struct error *err);

/* Takes the next action. Returns false when there are no more. */
bool scheduler_next_action(struct scheduler *scheduler, struct scheduler_action *action);

/* When a turn must end even if nothing has happened, or NEVER. */
uint64_t scheduler_deadline(const struct scheduler *scheduler);

/*
 * Returns the address at which a worker listens, or NULL if there is no such worker. It is valid
 * until the next event.
 */
const char *scheduler_worker_address(const struct scheduler *scheduler, uint64_t id);

/* ---- The journal ---- */

/* With a journal, it is known only after JOURNAL_OPENED. */
struct scheduler_identity scheduler_identity(const struct scheduler *scheduler);

/*
 * Gives the sessions that the core knows of, one at each call, and how far each has got. `*cursor`
 * starts at 0. Returns false when there are no more.
 */
bool scheduler_next_session(const struct scheduler *scheduler, size_t *cursor,
                            struct session_mark *mark);

enum journal_need scheduler_journal_need(const struct scheduler *scheduler);

/*
 * Adds all that is to be written to `entry`, which the caller frees. Call it only after a turn has
 * ended, and not while an entry is being written.
 *
 * `entry` is empty, or is one that could not be written. Such an entry must be filled up before it
 * is tried again, or a job that was refused meanwhile could reach the journal without its refusal.
 */
void scheduler_fill_entry(struct scheduler *scheduler, struct journal_entry *entry);
