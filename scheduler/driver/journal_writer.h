/* Carries the core's entries to the journal, one at a time, on another thread. */
#pragma once

#include "common/base/log.h"
#include "scheduler/core/core.h"
#include "scheduler/driver/journal.h"

#include <uv.h>

struct scribe {
    /* The owner's to fill in */
    struct scheduler *core;
    const struct logger *log;
    /* The entry is on the disk; or, with a `failure`, it will be tried again. */
    void (*done)(struct scribe *scribe, const struct journal_entry *entry,
                 const struct error *failure);

    struct journal journal;
    struct journal_entry entry;
    uv_work_t work;
    uv_timer_t timer;
    bool is_writing; /* the other thread has the journal, the entry and the failure */
    bool has_entry, is_due, was_failing;
    struct error failure;
};

/* Replays the journal into the core, and records that this scheduler has begun. The scribe must be
 * stopped even if this fails, and last until its loop has closed. */
bool scribe_start(struct scribe *scribe, uv_loop_t *loop, const char *folder, struct error *err);

/* Call it after each turn of the core. */
void scribe_flush(struct scribe *scribe);

/* Writes what is left, and closes the journal. */
void scribe_stop(struct scribe *scribe);
