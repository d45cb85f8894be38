/*
 * Asks whether the workers that have joined could ever run a job's tasks. That is an error only on
 * a cluster that gets no more workers. On any other, a task waits for a suitable one to join.
 */
#pragma once

#include "client/cli/jobs/step_view.h"
#include "client/jobs/plan/job.h"

#include <treadle/treadle.h>

/* Fails with TREADLE_INVALID, naming the first task that no worker could run and what it lacks. */
bool job_check_all(treadle_client *client, const struct job *job, struct error *err);

/* Does the same for one of the job's steps. */
bool job_check_step(treadle_client *client, const struct job *job, const struct step_view *step,
                    struct error *err);
