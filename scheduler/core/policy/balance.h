/*
 * Chooses among the workers of one host, for the tasks that draw on the whole host. Any GPU worker
 * could run all the CPU tasks, but then only its GPU would have their results at hand. And any idle
 * one could lead a gang, but others may be better connected.
 */
#pragma once

struct scheduler;
struct task;
struct worker;

/*
 * Returns the worker to assign a queued task to, given that `worker` has chosen it. That is another
 * only for a gang, or for a CPU task from a shared queue.
 */
struct worker *balance_choose_worker(const struct scheduler *scheduler, const struct task *task,
                                     struct worker *worker);
