/* Appends records, and keeps count of the entries that the driver has written. */
#include "scheduler/core/model/journal_log.h"

#include "common/config/settings.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/task.h"

struct journal_log *journal_log_create(void)
{
    struct journal_log *log = NEW(struct journal_log);
    list_init(&log->senders);
    return log;
}

void journal_log_destroy(struct journal_log *log)
{
    bytes_free(&log->records);
    free(log->problem);
    free(log);
}

/* ---- Records ---- */

void journal_log_batch(struct scheduler *scheduler, struct peer *peer, uint64_t batch,
                       struct span messages)
{
    peer->batch = batch;
    if (peer->role == PROGRAM_CLIENT)
        RECORD(scheduler, heard, .peer = peer->id, .batch = batch, .messages = messages);

    /* A rejoining worker's messages take effect only later, so they must not count as durable. */
    bool is_deferred = peer->role == PROGRAM_WORKER && peer->rejoin;
    struct journal_log *log = scheduler->journal_log;
    if (log->is_on && !is_deferred && list_is_empty(&peer->unrecorded_entry))
        list_push_back(&log->senders, &peer->unrecorded_entry);
}

void journal_log_encode_progress(struct bytes *out, const struct task *task)
{
    const struct losses *losses = task->losses;
    must(ENCODE(out, progressed, .task = task->id, .tries = task->tries,
                .retries = task->retries_left, .sent_to = task->sent_to,
                .losses = losses ? losses->count : 0, .lost_workers = losses ? losses->names : ""));
}

void journal_log_progress(struct scheduler *scheduler, const struct task *task)
{
    if (scheduler->journal_log->is_on)
        journal_log_encode_progress(&scheduler->journal_log->records, task);
}

void journal_log_description(struct scheduler *scheduler, struct buffer *output, uint64_t size,
                             struct span layout, struct span value)
{
    bool was_blank = output->size == 0 && output->layout.size == 0;
    bool is_blank = size == 0 && layout.size == 0;
    if (was_blank && is_blank)
        return;
    buffer_describe(output, size, layout, value);
    RECORD(scheduler, described, .buffer = buffer_id(output), .size = size, .layout = layout,
           .value = value);
}

void journal_log_try(struct scheduler *scheduler, const struct step *step)
{
    RECORD(scheduler, step_ran, .job = step->stage->job->number, .step = step_index(step),
           .worker = step->worker, .tries = step->tries, .duration = step->duration);
}

void journal_log_failure(struct scheduler *scheduler, const struct buffer *buffer)
{
    struct journal_log *log = scheduler->journal_log;
    if (log->is_on)
        failure_encode(&log->records, buffer_id(buffer), buffer->failure);
}

/* ---- Entries ---- */

uint64_t journal_log_last_entry(const struct scheduler *scheduler)
{
    const struct journal_log *log = scheduler->journal_log;
    return log->records.size > 0 ? log->taken + 1 : log->taken;
}

uint64_t journal_log_hurry(struct scheduler *scheduler)
{
    struct journal_log *log = scheduler->journal_log;
    if (!log->is_on)
        return log->taken;
    log->is_awaited = true;
    return log->taken + 1;
}

static void tell_clients(struct scheduler *scheduler, const char *problem)
{
    map_each(peer, &scheduler->peers->by_id, struct peer)
        if (peer->role == PROGRAM_CLIENT)
            SEND(scheduler, peer, problem, .message = problem);
}

void journal_log_on_outcome(struct scheduler *scheduler, const char *problem)
{
    struct journal_log *log = scheduler->journal_log;
    bool was_failing = log->problem != NULL;
    bool is_failing = problem != NULL;
    if (is_failing != was_failing)
        tell_clients(scheduler, problem);

    free(log->problem);
    log->problem = is_failing ? must_copy_text(problem) : NULL;
    if (!is_failing)
        log->written = log->taken;
}
