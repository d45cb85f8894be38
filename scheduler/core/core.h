/*
 * The scheduler's logic. It takes events, which carry the time, and answers with actions. It does
 * no I/O and reads no clock, so the same events always give the same actions.
 */
#pragma once

#include "common/config/settings.h"
#include "proto/codec/message.h"

struct scheduler;

/* The ids above are those of jobs, each of which is a client with no session. */
#define SESSION_ID_LIMIT (PEER_ID_LIMIT / 2)

struct scheduler_options {
    uint64_t epoch; /* higher than that of any scheduler whose peers may still be about */
    uint64_t client_grace, worker_grace;
    size_t slice; /* how many tasks of a huge graph one turn deals with; 0 for the usual */
    uint64_t lineage_limit, history_limit;
    bool has_journal;
    uint64_t compaction_floor; /* the bytes of a journal that is never compacted; 0 for the usual */
    uint64_t date_offset;      /* added to an event's time, it gives nanoseconds since 1970 */
    uint64_t started_at, timeline_limit;
};

struct scheduler_event {
    enum {
        PEER_ARRIVED,      /* a new session, with `role`, `name` and `is_returning` */
        PEER_SENT,         /* `messages`, which are its `batch` */
        PEER_DISCONNECTED, /* its grace period starts */
        PEER_RECONNECTED,
        PEER_LEFT,  /* for good */
        TURN_ENDED, /* no more events for now, or the deadline has come: place tasks */
        /* With a journal, these two come before all others: */
        JOURNAL_READ,    /* `messages`: the next of its records */
        JOURNAL_OPENED,  /* there are no more */
        JOURNAL_WRITTEN, /* the entry that was taken last */
        JOURNAL_FAILED,  /* for the reason `name`; the driver goes on trying that entry */
    } kind;
    uint64_t now;
    uint64_t peer; /* not 0, below SESSION_ID_LIMIT, and not that of another session */
    enum program role;
    const char *name;
    struct span messages;
    uint64_t batch;
    bool is_returning; /* from before a restart, though the journal had yet to hear of it */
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

/* ---- The journal ---- */

/*
 * Ids that a scheduler may have given out without its journal hearing of them. The next skips them.
 */
enum {
    PEER_ID_MARGIN = 4096
};

/* What a scheduler has carried on from. */
struct inheritance {
    uint64_t epoch; /* of the first scheduler of its journal */
    uint64_t incarnation;
    uint64_t last_peer; /* with the margin, if it is not that first one */
};

struct inheritance scheduler_inheritance(const struct scheduler *scheduler);

struct session_mark {
    uint64_t peer, batch;
    enum program role;
    const char *name; /* valid until the next step */
};

/* The sessions that it knows, and how far each had got. `*cursor` starts at 0. */
bool scheduler_next_session(const struct scheduler *scheduler, size_t *cursor,
                            struct session_mark *mark);

/* What is to be written as one. Its taker frees it. */
struct journal_entry {
    struct bytes records;
    bool is_snapshot;               /* so it replaces all before it */
    VEC(struct session_mark) marks; /* the batches that are durable once it is */
};

enum journal_need {
    NOTHING_TO_WRITE,
    WRITE_SOON,
    WRITE_NOW, /* there is much, or somebody waits for it */
};

enum journal_need scheduler_journal_need(const struct scheduler *scheduler);

/*
 * Only after a turn has ended, and not while an entry is being written. The entry is empty, or one
 * that could not be written: a job that was refused for that must not reach the journal without its
 * refusal.
 */
void scheduler_fill_entry(struct scheduler *scheduler, struct journal_entry *entry);
void journal_entry_free(struct journal_entry *entry);
