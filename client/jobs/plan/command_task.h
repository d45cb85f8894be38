/*
 * Plans `run` tasks. Each becomes one stage, with a step for each run of its sweep. A sweep's
 * values reach the command as environment variables, and never become part of its text, so no value
 * can inject shell code.
 */
#pragma once

#include "client/jobs/parse/sweep.h"
#include "client/jobs/plan/builder.h"
#include "client/jobs/plan/file_uses.h"

/* Adds the task's function, its stage and its steps. The plan's `step_count` must have been set. */
bool command_task_plan(struct builder *builder, struct file_uses *files, struct task_plan *plan,
                       struct sweep *sweep);
