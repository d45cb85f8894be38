/* Shows a job's progress: as a bar on a terminal, and as plain lines anywhere else. */
#pragma once

#include "client/cli/jobs/job_summary.h"
#include "client/cli/jobs/step_view.h"

#include <stdio.h>

/* Nothing in this struct needs to be freed. */
struct progress {
    FILE *stream;
    bool is_terminal;
    bool lists_successes; /* each step that has run gets a line, and not only the first failures */
    uint64_t succeeded_before;

    bool is_bar_visible;
    uint64_t failure_count;
    uint64_t shown_at;         /* when the last bar or progress line was printed */
    uint64_t ended_when_shown; /* the job's `ended_count` in the last progress line */
};

/*
 * `succeeded_before` is the number of steps that had succeeded in the job's earlier runs. They are
 * left out of the rate from which the remaining time is estimated.
 */
struct progress progress_start(FILE *stream, const struct job_summary *job,
                               uint64_t succeeded_before);

/* Prints a line about the step, if it deserves one. */
void progress_on_step_ended(struct progress *progress, const struct step_view *step);

/* Redraws the bar or prints a progress line, if one is due. It may be called at any rate. */
void progress_show(struct progress *progress, const struct job_summary *job);

/* Takes the bar off the screen, to make way for other lines. */
void progress_clear(struct progress *progress);
