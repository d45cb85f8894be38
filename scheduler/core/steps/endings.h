/*
 * Ends steps, and with them stages and jobs. No task is submitted or freed from here: a stage that
 * can go ahead is only marked as due, for jobs/stages.h.
 */
#pragma once

#include "proto/messages/step_state.h"
#include "scheduler/core/model/job.h"

/* Ends a step in that state. `cause` says why it has not succeeded, and is NULL if it has. */
void end_step(struct scheduler *scheduler, struct step *step, enum step_state state,
              const char *cause);

/* Ends a step as skipped, because `obstacle`, which it needs, has not succeeded. */
void end_step_as_skipped(struct scheduler *scheduler, struct step *step,
                         const struct step *obstacle);

/* Notes that `stage` no longer holds up the stages that depend on it in that way. */
void end_dependencies_on(struct scheduler *scheduler, const struct stage *stage,
                         enum dependency_kind kind);

/* If all the job's steps have ended, lists the job as ended and stops what is left of its tasks. */
void end_job_if_done(struct scheduler *scheduler, struct job *job);
