/*
 * Takes entries from the core and writes them to the journal, one at a time. The writing is done on
 * another thread, so that the loop never waits for the disk. Call these from the loop's thread.
 */
#pragma once

#include "common/base/log.h"
#include "scheduler/core/core.h"
#include "scheduler/driver/journal.h"

#include <uv.h>

struct journal_writer {
    /* The owner sets these three, and zeroes the rest. */
    struct scheduler *core;
    const struct logger *log;

    /*
     * Called on the loop's thread after a write, for the owner to report its outcome to the core.
     * `failure` is NULL if the entry is on the disk. Otherwise the entry will be tried again. Both
     * pointers are valid only during the call.
     */
    void (*on_outcome)(struct journal_writer *writer, const struct journal_entry *entry,
                       const struct error *failure);

    /* While `is_writing`, these three belong to the other thread. */
    struct journal journal;
    struct journal_entry entry;
    struct error failure; /* of the latest write; its status is TREADLE_OK if that succeeded */

    uv_work_t work;
    uv_timer_t timer; /* delays a write that is not urgent, or the retry of one that has failed */
    bool is_due;      /* the timer has fired since the last write began */
    bool is_writing;
    bool has_entry;   /* `entry` has been taken from the core, and is not on the disk yet */
    bool was_failing; /* the last write to end has failed */
};

/*
 * Opens the journal in `folder`, and replays it into the core. It then writes the first entry,
 * which records that this scheduler has started, and calls `on_outcome` if that succeeds. All of
 * this blocks. Even if it fails, the caller must call journal_writer_stop(), and keep the writer at
 * the same address until the loop is closed.
 */
bool journal_writer_start(struct journal_writer *writer, uv_loop_t *loop, const char *folder,
                          struct error *err);

/* Starts a write if one is due. Call it in every turn of the loop, after the core's turn. */
void journal_writer_flush(struct journal_writer *writer);

/*
 * Runs the loop until any write that is under way has ended. It then writes what is left, without
 * calling `on_outcome` for that, and closes the journal.
 */
void journal_writer_stop(struct journal_writer *writer);
