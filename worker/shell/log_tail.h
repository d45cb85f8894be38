/*
 * Collects the end of what a command prints, for the log that the scheduler keeps. The log holds
 * only the last LOG_LIMIT bytes, so no report carries more, however much the command prints.
 */
#pragma once

#include "common/base/bytes.h"

/* A zeroed tail is empty. */
struct log_tail {
    struct bytes text; /* the end of what has been printed since the last report */
    uint64_t skipped;  /* bytes that came before `text`, and have been dropped */
};

static inline bool log_tail_is_empty(const struct log_tail *tail)
{
    return tail->text.size == 0;
}

void log_tail_add(struct log_tail *tail, struct span text);

/* Appends a `printed` message to `reports`, unless the tail is empty, and then empties the tail. */
void log_tail_report(struct log_tail *tail, uint64_t launch_id, struct bytes *reports);

/* Frees the text, and leaves the tail empty. */
void log_tail_free(struct log_tail *tail);
