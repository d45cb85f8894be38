/* A log is always one unbroken stretch of output, which ends with the latest byte. */
#include "scheduler/core/steps/step_log.h"

#include "scheduler/core/model/journal_log.h"

#include <assert.h>

static uint64_t log_bytes(const struct step_log *log)
{
    return sizeof *log + log->text.capacity;
}

void step_log_forget(struct scheduler *scheduler, struct step *step)
{
    struct step_log *log = step->log;
    if (!log)
        return;
    assert(scheduler->jobs->log_bytes >= log_bytes(log));
    scheduler->jobs->log_bytes -= log_bytes(log);
    list_remove(&log->entry);
    bytes_free(&log->text);
    free(log);
    step->log = NULL;
}

static void keep_text(struct job_table *jobs, struct step *step, struct span text)
{
    if (step->log) {
        jobs->log_bytes -= log_bytes(step->log);
    } else {
        step->log = NEW(struct step_log);
        step->log->step = step;
        list_init(&step->log->entry);
    }

    struct bytes *kept = &step->log->text;
    if (text.size > LOG_LIMIT)
        span_skip(&text, text.size - LOG_LIMIT);
    size_t room_for_old = LOG_LIMIT - text.size;
    bytes_consume(kept, kept->size - min_u64(kept->size, room_for_old));
    must(bytes_append(kept, text.data, text.size));

    jobs->log_bytes += log_bytes(step->log);
    list_move_back(&jobs->logs, &step->log->entry);
}

void step_log_append(struct scheduler *scheduler, struct step *step, struct span text,
                     uint64_t skipped)
{
    struct job_table *jobs = scheduler->jobs;
    RECORD(scheduler, logged, .job = step->stage->job->number, .step = step_index(step),
           .text = text, .skipped = skipped);
    step->log_size += skipped + text.size;
    if (skipped > 0 || text.size >= LOG_LIMIT)
        step_log_forget(scheduler, step);
    if (text.size == 0)
        return;

    keep_text(jobs, step, text);
    step_mark_changed(step);
    while (jobs->log_bytes > scheduler->options.history_limit)
        step_log_forget(scheduler, list_first(&jobs->logs, struct step_log, entry)->step);
}
