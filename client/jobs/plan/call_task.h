/*
 * Plans `call` and `kernel` tasks. Each becomes up to three stages: NAME:load reads its input
 * files, NAME runs its function, and NAME:save writes its outputs to files. So workers handle all
 * the files, and the job needs no client while it runs.
 */
#pragma once

#include "client/jobs/parse/sweep.h"
#include "client/jobs/plan/builder.h"
#include "client/jobs/plan/file_uses.h"

/* Adds the task's stages and steps. The plan's `function` and `step_count` must have been set. */
bool call_task_plan(struct builder *builder, struct file_uses *files, struct task_plan *plan,
                    struct sweep *sweep);
