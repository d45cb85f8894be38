/* Adds jobs, begins their runs, and forgets them. */
#pragma once

#include "common/base/error.h"

struct client;
struct job;
struct scheduler;

/* Returns a number for a new job. */
uint64_t jobs_next_number(const struct scheduler *scheduler);

/*
 * Makes a job from the submitter's spec, with a client of its own. The job does not run yet. In a
 * snapshot, the submitter is that client. Returns NULL if the spec is not valid.
 */
struct job *jobs_add(struct scheduler *scheduler, struct client *submitter, uint64_t number,
                     struct error *err);

/* Begins the first run of a new job, or a rerun of one that has ended. */
void jobs_begin_run(struct scheduler *scheduler, struct job *job);

/* Frees a job, and removes its client. */
void jobs_forget(struct scheduler *scheduler, struct job *job);
void jobs_forget_all(struct scheduler *scheduler);

/*
 * Forgets the jobs that ended longest ago, until the rest are within the limits. It runs at the end
 * of a turn.
 */
void jobs_trim(struct scheduler *scheduler);

/* Gives every step a version of the new incarnation, after a restart. */
void jobs_renew_versions(struct scheduler *scheduler);
