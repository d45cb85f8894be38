/*
 * An entry is usually the records since the last one. Once the journal is mostly history, the entry
 * is a snapshot instead. A snapshot stalls the scheduler, so it is put off until it saves a good
 * deal.
 */
#include "scheduler/core/journal/entries.h"

#include "common/config/settings.h"
#include "scheduler/core/journal/snapshot.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/task.h"

/* Records that have reached this size are written without delay. */
#define LARGE_ENTRY MIB

/*
 * The journal may grow by this much, and by so many bytes for each task that still has a record.
 * Such a task takes about a tenth of that in a snapshot.
 */
#define COMPACTION_FLOOR (16 * MIB)
enum {
    HISTORY_PER_TASK = 512
};

/* A snapshot of this many tasks takes only some milliseconds. */
enum {
    FEW_TASKS = 16384
};

enum journal_need entries_need(const struct scheduler *scheduler)
{
    const struct journal_log *log = scheduler->journal_log;
    if (log->is_awaited || log->records.size >= LARGE_ENTRY)
        return WRITE_NOW;
    if (log->records.size > 0 || !list_is_empty(&log->senders))
        return WRITE_SOON;
    return NOTHING_TO_WRITE;
}

/* ---- Snapshots ---- */

static bool is_worth_compacting(const struct scheduler *scheduler)
{
    const struct journal_log *log = scheduler->journal_log;
    uint64_t floor = scheduler->options.compaction_floor;
    if (floor == 0)
        floor = COMPACTION_FLOOR + scheduler->tasks->record_count * HISTORY_PER_TASK;
    return log->journal_size > floor + 2 * log->snapshot_size;
}

/*
 * While a large graph is running down, each second of waiting makes the stall shorter. So this
 * samples the number of tasks once a second, and returns true until that has stopped falling.
 */
static bool wait_for_fewer_tasks(struct scheduler *scheduler)
{
    struct journal_log *log = scheduler->journal_log;
    uint64_t count = scheduler->tasks->record_count;
    if (count <= FEW_TASKS)
        return false;
    if (scheduler->now - log->sampled_at < SECOND)
        return true;

    uint64_t earlier_count = log->sampled_task_count;
    log->sampled_at = scheduler->now;
    log->sampled_task_count = count;
    return earlier_count == 0 || count < earlier_count / 32 * 31;
}

static void fill_with_snapshot(struct scheduler *scheduler, struct journal_entry *entry)
{
    struct journal_log *log = scheduler->journal_log;
    entry->is_snapshot = true;
    entry->records.size = 0;
    snapshot_write(scheduler, &entry->records);
    log->snapshot_size = entry->records.size;
    log->journal_size = entry->records.size;
    log->sampled_task_count = 0;
}

/* ---- Entries ---- */

/* A client's batches have been recorded as they came. Of a worker's, only the last number is. */
static void add_session_marks(struct scheduler *scheduler, struct journal_entry *entry)
{
    struct list *senders = &scheduler->journal_log->senders;
    while (!list_is_empty(senders)) {
        const struct peer *peer = list_pop(senders, struct peer, unrecorded_entry);
        if (peer->role == PROGRAM_WORKER)
            RECORD(scheduler, heard, .peer = peer->id, .batch = peer->batch);
        struct session_mark mark = {.peer = peer->id, .batch = peer->batch};
        must(vec_push(&entry->marks, mark));
    }
}

void entries_fill(struct scheduler *scheduler, struct journal_entry *entry)
{
    struct journal_log *log = scheduler->journal_log;
    add_session_marks(scheduler, entry);
    if (is_worth_compacting(scheduler) && !wait_for_fewer_tasks(scheduler) &&
        snapshot_is_possible(scheduler)) {
        fill_with_snapshot(scheduler, entry);
    } else {
        must(bytes_append(&entry->records, log->records.data, log->records.size));
        log->journal_size += log->records.size;
    }
    bytes_clear(&log->records);
    log->is_awaited = false;
    log->taken++;
}
