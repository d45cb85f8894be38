/*
 * Keeps the last LOG_LIMIT bytes of what each step has printed. If all the logs together pass
 * `history-limit`, those of the steps that have been silent longest are forgotten.
 */
#pragma once

#include "scheduler/core/model/job.h"

/* Appends to a step's log, and to the journal. `skipped` bytes were left out before `text`. */
void step_log_append(struct scheduler *scheduler, struct step *step, struct span text,
                     uint64_t skipped);

/* Frees what is kept of a step's log, if anything is. */
void step_log_forget(struct scheduler *scheduler, struct step *step);

/* Returns what is kept of the log. It is valid until any step's log is next changed. */
static inline struct span step_log_text(const struct step *step)
{
    return step->log ? bytes_span(&step->log->text) : (struct span){"", 0};
}
