/* The scheduler's summary of a job, and the requests that are answered with such a summary. */
#pragma once

#include "common/base/error.h"
#include "common/base/vec.h"
#include "proto/codec/message.h"
#include "proto/messages/limits.h"
#include "proto/messages/step_state.h"

#include <treadle/treadle.h>

struct job_summary {
    uint64_t id;
    char name[STEP_NAME_LIMIT + 1];
    uint64_t counts[STEP_STATE_COUNT]; /* how many steps are in each state */
    uint64_t step_count, ended_count;  /* all steps, and the steps that have ended */
    uint64_t submitted_at;             /* in nanoseconds since 1970 */
    uint64_t run;                      /* counted from 1; each rerun adds 1 */
    uint64_t elapsed;                  /* in that run */
};

typedef VEC(struct job_summary) job_list;

static inline bool job_summary_has_ended(const struct job_summary *job)
{
    return job->ended_count == job->step_count;
}

static inline bool job_summary_has_succeeded(const struct job_summary *job)
{
    return job->counts[STEP_SUCCEEDED] == job->step_count;
}

/* The job's state as users see it: one of the words of step_state_name(), but never "skipped". */
const char *job_summary_state_name(const struct job_summary *job);

struct job_summary job_summary_from_message(const struct msg_job_info *info);

/*
 * Adds every job that the scheduler still keeps to `jobs`, oldest first. The caller frees the list
 * with vec_free(), even on failure.
 */
bool job_summary_list(treadle_client *client, job_list *jobs, struct error *err);

/* Fills `job` with the job that a user means by `word`, which is an id or "last". */
bool job_summary_find(treadle_client *client, const char *word, struct job_summary *job,
                      struct error *err);

/* Brings `job` up to date. Only its id needs to be set. */
bool job_summary_refresh(treadle_client *client, struct job_summary *job, struct error *err);

/* Has the scheduler cancel the job, and brings `job` up to date. Its steps may end only later. */
bool job_summary_cancel(treadle_client *client, struct job_summary *job, struct error *err);

/* Has the scheduler run again the steps that have not succeeded, and brings `job` up to date. */
bool job_summary_rerun(treadle_client *client, struct job_summary *job, struct error *err);
