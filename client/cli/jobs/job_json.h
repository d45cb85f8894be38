/* Describes jobs and their steps in JSON, for --json. Each function returns a new reference. */
#pragma once

#include "client/cli/jobs/job_view.h"

#include <jansson.h>

json_t *job_json_of_summary(const struct job_summary *job);
json_t *job_json_of_step(const struct step_view *step);

/* The summary, with a list "tasks" of the steps that match `task`, or of all if it is NULL. */
json_t *job_json_of_view(const struct job_view *view, const char *task);
