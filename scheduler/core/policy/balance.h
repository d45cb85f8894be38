/*
 * Balances CPU tasks over the GPU workers of a host. They draw on the same cores, so any one could
 * run them all, but then only its GPU would have their results at hand.
 */
#pragma once

struct scheduler;
struct task;
struct worker;

/*
 * Returns the worker to assign a queued task to, given that `worker` has chosen it. That is another
 * only for a CPU task from a shared queue.
 */
struct worker *balance_choose_worker(const struct scheduler *scheduler, const struct task *task,
                                     struct worker *worker);
