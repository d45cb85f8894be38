/* Shows how a job gets on: with a bar on a terminal, and with plain lines anywhere else. */
#pragma once

#include "client/cli/job_view.h"

#include <stdio.h>

struct progress {
    FILE *stream;
    bool is_terminal;
    bool has_bar; /* on the screen, now */
    bool lists_successes;
    uint64_t failures;
    uint64_t kept; /* steps that had succeeded in earlier runs */
    uint64_t shown_at, ended_when_shown;
};

/* `kept` steps are left out of the rate by which the time left is estimated. */
struct progress progress_start(FILE *stream, const struct job_summary *job, uint64_t kept);

void progress_on_step_ended(struct progress *progress, const struct step *step);
void progress_show(struct progress *progress, const struct job_summary *job);

/* Takes the bar off the screen, to make way for other lines. */
void progress_clear(struct progress *progress);
