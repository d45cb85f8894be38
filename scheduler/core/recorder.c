/*
 * The scheduler acts at once, and the journal follows an entry at a time. Peers keep what they have
 * said until the journal has it, so a crash loses nothing of theirs. Only a client that is about to
 * leave its work behind has to wait for the journal.
 */
#include "scheduler/core/jobs.h"

#define LARGE_ENTRY MIB

/* A snapshot stalls the scheduler, so it waits until the journal is mostly history. */
#define COMPACTION_FLOOR (16 * MIB)
enum {
    HISTORY_PER_TASK = 512, /* bytes, of which a task that is still there takes about a tenth */
    FEW_TASKS = 16384,      /* whose snapshot takes some milliseconds */
};

void recorder_free(struct recorder *recorder)
{
    recorder->is_on = false;
    bytes_free(&recorder->records);
    vec_free(&recorder->promises);
    free(recorder->problem);
    recorder->problem = NULL;
}

void record_batch(struct scheduler *scheduler, struct peer *peer, uint64_t batch,
                  struct span messages)
{
    peer->batch = batch;
    if (peer->role == PROGRAM_CLIENT)
        RECORD(scheduler, heard, .peer = peer->id, .batch = batch, .messages = messages);
    bool is_held_back = peer->role == PROGRAM_WORKER && peer->homecoming;
    if (scheduler->recorder.is_on && !is_held_back && list_is_empty(&peer->unrecorded_entry))
        list_push_back(&scheduler->recorder.senders, &peer->unrecorded_entry);
}

void record_progress(struct scheduler *scheduler, const struct task *task)
{
    RECORD(scheduler, progressed, .task = task->id, .tries = task->tries, .retries = task->retries,
           .sent_to = task->sent_to);
}

uint64_t record_entry(const struct scheduler *scheduler)
{
    return scheduler->recorder.taken + (scheduler->recorder.records.size > 0);
}

uint64_t record_now(struct scheduler *scheduler)
{
    struct recorder *recorder = &scheduler->recorder;
    recorder->is_awaited = recorder->is_on;
    return recorder->taken + recorder->is_on;
}

/* ---- Entries ---- */

enum journal_need scheduler_journal_need(const struct scheduler *scheduler)
{
    const struct recorder *recorder = &scheduler->recorder;
    if (recorder->is_awaited || recorder->records.size >= LARGE_ENTRY)
        return WRITE_NOW;
    return recorder->records.size > 0 || !list_is_empty(&recorder->senders) ? WRITE_SOON
                                                                            : NOTHING_TO_WRITE;
}

static bool is_worth_compacting(const struct scheduler *scheduler)
{
    const struct recorder *recorder = &scheduler->recorder;
    uint64_t floor = scheduler->options.compaction_floor;
    return recorder->journal_size >
           (floor ? floor : COMPACTION_FLOOR + scheduler->record_count * HISTORY_PER_TASK) +
               2 * recorder->snapshot_size;
}

/* While a large graph is running down, each second of waiting makes the stall shorter. */
static bool is_good_moment(struct scheduler *scheduler)
{
    struct recorder *recorder = &scheduler->recorder;
    uint64_t count = scheduler->record_count, age = scheduler->now - recorder->counted_at;
    if (count <= FEW_TASKS || age < SECOND)
        return count <= FEW_TASKS;
    bool is_steady = recorder->counted > 0 && count >= recorder->counted / 32 * 31;
    recorder->counted_at = scheduler->now;
    recorder->counted = count;
    return is_steady;
}

void scheduler_fill_entry(struct scheduler *scheduler, struct journal_entry *entry)
{
    struct recorder *recorder = &scheduler->recorder;
    for (struct peer *peer; (peer = list_pop(&recorder->senders, struct peer, unrecorded_entry));) {
        if (peer->role == PROGRAM_WORKER)
            RECORD(scheduler, heard, .peer = peer->id, .batch = peer->batch);
        must(vec_push(&entry->marks, (struct session_mark){peer->id, peer->batch}));
    }
    if (is_worth_compacting(scheduler) && is_good_moment(scheduler) &&
        snapshot_is_possible(scheduler)) {
        entry->is_snapshot = true;
        recorder->counted = 0;
        entry->records.size = recorder->records.size = 0;
        snapshot_write(scheduler, &entry->records);
        recorder->journal_size = recorder->snapshot_size = entry->records.size;
    }
    recorder->journal_size += recorder->records.size;
    must(bytes_append(&entry->records, recorder->records.data, recorder->records.size));
    bytes_clear(&recorder->records);
    recorder->is_awaited = false;
    recorder->taken++;
}

void recorder_on_outcome(struct scheduler *scheduler, const char *problem)
{
    struct recorder *recorder = &scheduler->recorder;
    if (!problem != !recorder->problem)
        map_each(peer, &scheduler->peers, struct peer)
            if (peer->role == PROGRAM_CLIENT)
                SEND(scheduler, peer, problem, .message = problem);
    free(recorder->problem);
    recorder->problem = problem ? must_copy_text(problem) : NULL;
    if (!problem)
        recorder->written = recorder->taken;
}

void task_refuse_if_unrecorded(struct scheduler *scheduler, struct task *task)
{
    if (scheduler->recorder.problem)
        task_fail(scheduler, task, NULL, TREADLE_SYSTEM, "it is refused: %s",
                  scheduler->recorder.problem);
}

/* ---- Promises ---- */

void promise(struct scheduler *scheduler, struct asker asker, uint64_t job)
{
    if (scheduler->phase != PHASE_REPLAYING)
        must(vec_push(&scheduler->recorder.promises,
                      (struct promise){asker, record_now(scheduler), job}));
}

static void keep(struct scheduler *scheduler, const struct promise *promise)
{
    struct job *job = promise->job ? job_asked_for(scheduler, promise->asker, promise->job) : NULL;
    if (job && job->run == 0)
        job_begin_run(scheduler, job);
    if (job)
        job_answer(scheduler, promise->asker, job);
    else if (!promise->job)
        answer(scheduler, promise->asker, (struct span){0});
}

static void renounce(struct scheduler *scheduler, const struct promise *promise)
{
    struct job *job = map_get(&scheduler->history.jobs, promise->job);
    bool is_undone = job && job->run == 0;
    if (is_undone)
        job_forget(scheduler, job);
    refuse(scheduler, promise->asker, TREADLE_SYSTEM, "%s: %s",
           is_undone ? "the job is refused" : "it is done, but a restart would undo it",
           scheduler->recorder.problem);
}

void promises_keep(struct scheduler *scheduler)
{
    struct recorder *recorder = &scheduler->recorder;
    size_t left = 0;
    vec_each(promise, &recorder->promises) {
        if (promise->entry <= recorder->written)
            keep(scheduler, promise);
        else if (recorder->problem)
            renounce(scheduler, promise);
        else
            recorder->promises.items[left++] = *promise;
    }
    recorder->promises.count = left;
}

void journal_entry_free(struct journal_entry *entry)
{
    bytes_free(&entry->records);
    vec_free(&entry->marks);
    entry->is_snapshot = false;
}
