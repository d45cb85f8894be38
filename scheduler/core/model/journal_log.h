/*
 * The records that are on their way to the journal.
 *
 * The scheduler acts at once, and appends a record here. The driver takes all the records so far as
 * one entry, and says when it has written that. Entries are numbered from 1, so whatever must wait
 * for a record notes the number of its entry. Peers keep what they have sent until the journal has
 * it, so a crash loses none of that.
 */
#pragma once

#include "common/base/list.h"
#include "common/base/must.h"
#include "proto/codec/message.h"
#include "scheduler/core/model/scheduler.h"

struct buffer;
struct peer;
struct step;
struct task;

struct journal_log {
    bool is_on;              /* false without a journal, and while the journal is being replayed */
    struct bytes records;    /* for the next entry */
    struct list senders;     /* the peers that have sent a batch since the last entry */
    bool is_awaited;         /* something waits for the next entry */
    uint64_t taken, written; /* how many entries the driver has taken, and has written */
    char *problem;           /* why the journal cannot be written at present, or NULL */

    /* For journal/entries.h, to decide when to write a snapshot */
    uint64_t journal_size, snapshot_size; /* in bytes */
    uint64_t sampled_at, sampled_task_count;
};

struct journal_log *journal_log_create(void);
void journal_log_destroy(struct journal_log *log);

/* Appends one record, if the log is on: RECORD(scheduler, left, .peer = 7) */
#define RECORD(scheduler, ...)               \
    must(!(scheduler)->journal_log->is_on || \
         ENCODE(&(scheduler)->journal_log->records, __VA_ARGS__))

/*
 * Notes a peer's batch. A client's messages are recorded whole. A worker's are not, since what
 * comes of them is recorded instead.
 */
void journal_log_batch(struct scheduler *scheduler, struct peer *peer, uint64_t batch,
                       struct span messages);

/* Records an open task's tries, its retries, and the worker that it was sent to. */
void journal_log_progress(struct scheduler *scheduler, const struct task *task);

/* Appends the same record to a snapshot. */
void journal_log_encode_progress(struct bytes *out, const struct task *task);

/* Describes a pending output, as buffer_describe() does, and records the description. */
void journal_log_description(struct scheduler *scheduler, struct buffer *output, uint64_t size,
                             struct span layout, struct span value);

/* Records the worker, the number and the duration of a step's latest try. */
void journal_log_try(struct scheduler *scheduler, const struct step *step);

/* Records `buffer->failure`. */
void journal_log_failure(struct scheduler *scheduler, const struct buffer *buffer);

/* Returns the number of the entry that has, or will have, the latest record. */
uint64_t journal_log_last_entry(const struct scheduler *scheduler);

/*
 * Asks for the next entry to be written without delay, and returns its number. Without a journal,
 * the number is one that counts as written.
 */
uint64_t journal_log_hurry(struct scheduler *scheduler);

static inline bool journal_log_has_written(const struct scheduler *scheduler, uint64_t entry)
{
    return entry <= scheduler->journal_log->written;
}

/*
 * Notes that the driver has written the entry that it took last or, if `problem` is not NULL, that
 * it has failed to. Clients are told when writing begins to fail, and when it works again.
 */
void journal_log_on_outcome(struct scheduler *scheduler, const char *problem);
