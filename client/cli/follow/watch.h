/* Watches a job until it ends, for `run`, `rerun` and `wait`. */
#pragma once

#include "client/cli/base/cli.h"
#include "client/cli/jobs/job_summary.h"

struct job;

struct watch_options {
    bool is_owner; /* this process has just started the job, or its rerun */
    bool is_rerun;
    uint64_t succeeded_before; /* the steps that had succeeded before the rerun began */
    bool is_private;           /* the cluster ends with this process, and never replaces a worker */
    bool shows_output; /* in place of the progress; the job must have been submitted as followed */
    uint64_t deadline; /* when to give up waiting, or NEVER */

    /* For a private cluster: the job, and the time after which no more workers are expected. */
    const struct job *job;
    uint64_t join_deadline;
};

/*
 * From this call on, a first SIGINT makes watch_job() cancel the job, and a second ends the
 * process. A closed pipe does not end the process. A job's owner calls this before it starts the
 * job, so that there is no moment at which Ctrl-C would leave the job running.
 */
void watch_catch_interrupts(void);

/* From this call on, SIGTERM makes watch_job() drain every worker. For a private cluster only. */
void watch_catch_termination(void);

/*
 * Prints the job's progress or its output, then the outcome or an error, and returns the exit code.
 * `cli` must be connected.
 */
int watch_job(const struct cli *cli, const struct job_summary *job, struct watch_options options);
