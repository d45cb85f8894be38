/*
 * Expands the paths in a job file. A path may have variables, as $name or ${name}, and may start
 * with "~/". "$$" stands for a '$'. Nothing here looks at the disk.
 */
#pragma once

#include "client/jobs/parse/sweep.h"
#include "client/jobs/parse/task_list.h"

/*
 * Returns the path that `node` gives at the sweep's current step, or NULL after a mistake. The
 * caller frees it. A variable has the value that the task's command would see: that of the sweep,
 * or else of the task's `env`, of the default `env`, or of this process's environment.
 */
char *path_template_expand(const struct reader *reader, const struct job_task *task,
                           const struct sweep *sweep, const struct yaml_node *node);
