/*
 * Reads which workers a task may run on, and how much of a worker and its host it takes: its keys
 * `nodes`, `gpus`, `share`, `cpus`, `host_memory`, `workers` and `resources`.
 */
#pragma once

#include "client/jobs/parse/task_list.h"
#include "common/base/bytes.h"

/*
 * Appends a `needs` message to `encoded`, or nothing if the task has no needs. Equal needs give
 * equal bytes, however they were written. `has_only_cuda` says that the task's code cannot run on a
 * CPU.
 */
bool task_needs_encode(const struct reader *reader, const struct job_task *task, bool has_only_cuda,
                       struct bytes *encoded);
