/*
 * Goes through a job's tasks so that each comes after the tasks that it depends on, by `after` or
 * by `inputs`. Otherwise they keep the file's order.
 */
#pragma once

#include "client/jobs/parse/task_list.h"

struct task_order;

/* The reader and the list must outlive the result. */
struct task_order *task_order_create(const struct reader *reader, const struct task_list *list);
void task_order_destroy(struct task_order *order);

/*
 * Stores the next task, or NULL once all have been given. Fails if it comes upon a cycle, or upon a
 * name that no task has. So every task that a given task names exists, and has been given before.
 */
bool task_order_next(struct task_order *order, const struct job_task **task);
