/* The cgroup of one executor and all that it starts, within a delegation. */
#pragma once

#include "common/os/delegation.h"
#include "worker/core/model/action.h"

#include <sys/types.h>

/* A zeroed one stands for no cgroup, and the functions below then do nothing. */
struct executor_cgroup {
    struct cgroup cgroup;
    bool exists, has_memory;
    uint64_t memory_limit; /* the running task's, or 0 */
};

/*
 * Makes a cgroup for the executor of a START_EXECUTOR action, limits its CPU time to the action's
 * `cpus`, and moves the process `pid` there. The caller must remove the cgroup even on failure.
 */
bool executor_cgroup_create(struct executor_cgroup *cgroup, const struct delegation *delegation,
                            const struct worker_action *start, pid_t pid, struct error *err);

/*
 * Lets the executor have `bytes` of RAM, or any amount for 0. If it has more already, the kernel
 * kills it. Call this before each task that has a limit.
 */
bool executor_cgroup_limit_memory(struct executor_cgroup *cgroup, uint64_t bytes,
                                  struct error *err);

/*
 * Returns the peak of the cgroup's RAM if the kernel has killed it for lack of memory, or else 0.
 * `largest_process` is the peak of its largest process, for kernels that keep none for a cgroup.
 */
uint64_t executor_cgroup_oom_peak(const struct executor_cgroup *cgroup, uint64_t largest_process);

/* Kills all its processes at once. Before Linux 5.14 it does nothing. */
void executor_cgroup_kill(const struct executor_cgroup *cgroup);

/* Returns false if it cannot be removed yet, because some of its processes have not ended. */
bool executor_cgroup_remove(struct executor_cgroup *cgroup);
