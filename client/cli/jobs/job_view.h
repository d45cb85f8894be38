/* The command's copy of a job with all of its steps, and the queries about those steps. */
#pragma once

#include "client/cli/jobs/job_summary.h"
#include "client/cli/jobs/step_view.h"
#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/base/vec.h"
#include "proto/messages/step_state.h"

#include <treadle/treadle.h>

/* A new view needs only `client` and `summary.id`. The first refresh fills in the rest. */
struct job_view {
    treadle_client *client; /* borrowed */
    struct job_summary summary;
    VEC(struct step_view) steps; /* by index */
    uint64_t version;            /* of the last change that the view has received */
};

/*
 * Finds the job that a user means by `word`, as job_summary_find() does, and reads all its steps.
 * Unless `task` is NULL, it must match a step; the error suggests the nearest name. The caller
 * ends with job_view_free(), even on failure.
 */
bool job_view_open(struct job_view *view, treadle_client *client, const char *word,
                   const char *task, struct error *err);
void job_view_free(struct job_view *view);

/*
 * Called for each step that is new to a view or has changed. The old state of a new step is
 * STEP_WAITING. `step` is valid only during the call. Returning false makes the refresh fail.
 */
typedef bool step_observer(void *context, const struct step_view *step, enum step_state old_state,
                           struct error *err);

/* Brings the summary and the steps up to date. `observe` may be NULL. */
bool job_view_refresh(struct job_view *view, step_observer *observe, void *context,
                      struct error *err);

/*
 * Adds `elapsed` to the duration of each running step. A refresh does not do that, since the
 * scheduler does not count it as a change that a step has run for longer.
 */
void job_view_age_running_steps(struct job_view *view, uint64_t elapsed);

/* Returns the scheduler's sentence about a step's state, for the caller to free; or NULL. */
char *job_view_explain(const struct job_view *view, const struct step_view *step,
                       struct error *err);

/* A part of what a step has printed. */
struct log_excerpt {
    uint64_t offset; /* of the text within the log */
    struct bytes text;
};

/*
 * Reads a step's log from `offset` on. The scheduler keeps only the end of a log, so the excerpt
 * may start later. The caller frees `excerpt->text`, even on failure.
 */
bool job_view_read_log(const struct job_view *view, const struct step_view *step, uint64_t offset,
                       struct log_excerpt *excerpt, struct error *err);
