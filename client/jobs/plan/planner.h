/*
 * Turns the YAML tree of a job file into a job. The scheduler takes a malformed job for a sign of a
 * broken client, so every mistake that a user can make must be caught here.
 */
#pragma once

#include "client/jobs/plan/job.h"
#include "common/config/yaml.h"

/*
 * Returns a job that keeps no pointer into the tree, or NULL after any mistake. The job is called
 * `default_name` unless the tree names it. Its commands get this process's folder, environment and
 * umask. The only files that this reads are the plugins and kernels that the tree names.
 */
struct job *planner_make_job(const struct yaml *yaml, const char *default_name, struct error *err);
