/* Makes a job of one command that was typed on the command line, as `treadle run` takes it. */
#pragma once

#include "client/jobs/plan/job.h"

/* One key of a task in a job file, with its value as it would be typed there: {"retries", "2"}. */
struct job_option {
    const char *key, *value;
};

/*
 * Returns a job, which the caller frees with job_destroy(), or NULL after any mistake. `argv` ends
 * with NULL. If a key that takes a list or a map is repeated, its values are combined. Repeating
 * any other key is a mistake. The command gets this process's folder and environment.
 */
struct job *job_from_command(char *const *argv, const struct job_option *options,
                             size_t option_count, struct error *err);
