/* Follows a job to its end, for `run`, `rerun` and `wait`. */
#pragma once

#include "client/cli/cli.h"
#include "client/cli/job_view.h"

struct watch_options {
    bool is_owner; /* it has just started the job, and Ctrl-C cancels that */
    bool is_rerun;
    uint64_t succeeded_before; /* a rerun; by now, more may have */
    bool is_private;   /* the cluster ends with this process, and gains no workers once all left */
    bool shows_output; /* in place of progress; it has submitted the job as followed */
    uint64_t deadline;
};

/*
 * From now on, a first SIGINT is kept for watch_job(), and a second ends the process. A closed pipe
 * does not end it.
 */
void catch_interrupts(void);

/* From now on, SIGTERM makes watch_job() drain every worker. For a private cluster. */
void catch_termination(void);

/* Prints progress and the outcome, and gives the exit code. */
int watch_job(const struct cli *cli, const struct job_summary *job, struct watch_options options);

/* Polling that is quick at first, and slows down as the wait grows long. */
struct pace {
    uint64_t started_at;
};

struct pace pace_start(void);
void pace_pause(struct pace pace);
