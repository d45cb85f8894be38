/* Describes jobs and their steps in words, for people. */
#pragma once

#include "client/cli/base/cli.h"
#include "client/cli/jobs/job_view.h"

#include <stdio.h>

/* Text that is returned by value, for use inside a printf: job_text_title(job).text. */
struct phrase {
    char text[STEP_NAME_LIMIT + 64];
};

/* "Job 3 (sweep)" */
struct phrase job_text_title(const struct job_summary *job);

/* "19 succeeded, 1 failed" */
struct phrase job_text_counts(const struct job_summary *job);

/* "Job 3 (sweep) failed after 2 s: 19 succeeded, 1 failed" */
void job_text_print_summary(FILE *stream, const struct job_summary *job);

/* "train[lr=1] failed after 2 s on gpu0: it exited with status 1" */
void job_text_print_step(FILE *stream, const struct step_view *step);

/* Fetches a step's log from the scheduler, and prints at most its last `line_limit` lines. */
bool job_text_print_log_tail(FILE *stream, const struct job_view *view,
                             const struct step_view *step, size_t line_limit, struct error *err);

/* A command about a job that the user may want to run next. */
struct suggestion {
    const char *subcommand;
    uint64_t job;
    const char *task; /* or NULL */
    const char *purpose;
};

/*
 * Prints "  treadle SUBCOMMAND JOB [TASK]  # PURPOSE", ready to be pasted into a shell. The command
 * repeats the --config and --cluster-file of `cli`, so that it reaches the same cluster.
 */
void job_text_print_suggestion(FILE *stream, const struct cli *cli, struct suggestion suggestion);
