/* What the function of a simulated task does as a parent, a rank, a constructor or a call. */
#pragma once

#include "proto/codec/message.h"

struct launch;
struct task_executor;

/* Finds the plan of a launch that resumes a call, and so has no arguments. */
void task_roles_resume(const struct task_executor *executor, struct launch *launch);

/* Begins the function of a launch that has been claimed, which may then have to wait for others. */
void task_roles_begin(struct task_executor *executor, struct launch *launch);

/* Handles the worker's `met`. */
void task_roles_on_met(struct task_executor *executor);

/* Notes the outcome of a launch that is about to be reported. */
void task_roles_finish(struct task_executor *executor, struct launch *launch);

/* Ends the client of an executor that exits, if it has one. */
void task_roles_on_exit(struct task_executor *executor);
