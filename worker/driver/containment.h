/*
 * Keeps each executor and all that it starts within bounds: its limits while it runs, if a cgroup
 * has been delegated, and in any case its lifetime. A container is the record of that for one
 * executor. Nothing here needs privileges.
 */
#pragma once

#include "common/base/list.h"
#include "common/base/log.h"
#include "common/os/oom_watch.h"
#include "worker/driver/child_process.h"
#include "worker/driver/executor_cgroup.h"

struct containment {
    const struct logger *log;
    struct list containers;
    struct delegation delegation;
    bool has_delegation;
    bool has_strangers; /* the worker may adopt processes that no task has started */
};

struct container {
    struct containment *owner;
    struct list entry; /* in owner->containers */
    pid_t pid;         /* of the executor; also the id of its session and its process group */
    struct executor_cgroup cgroup;
    struct oom_watch oom_watch;
    bool has_priority_to_lower;
    bool was_killed; /* by the worker */

    /* These are set once the executor has been reaped. */
    bool has_exited;
    struct child_exit exit;
    uint64_t oom_peak; /* its peak RAM if the kernel has killed it for lack of memory, or else 0 */
};

/* Makes the worker a subreaper, and enters its delegation if it has one. */
void containment_init(struct containment *containment, const struct logger *log);

/*
 * Kills the processes that executors have left at their exit, and reaps those that have ended.
 * Returns true if none remains.
 */
bool containment_kill_orphans(struct containment *containment);

/* Takes in the process that has just been started for a START_EXECUTOR action. */
void container_open(struct container *container, struct containment *containment,
                    const struct worker_action *start, pid_t pid);

/* Performs LIMIT_EXECUTOR. */
void container_limit_memory(struct container *container, uint64_t bytes);

/* Call this whenever the executor has reported something. `now` may be a little out of date. */
void container_note_activity(struct container *container, uint64_t now);

/* Kills the executor and what can be reached of its processes. The others become orphans. */
void container_kill(struct container *container);

/* Reaps the executor, and kills its processes. Returns false unless it has newly exited. */
bool container_reap(struct container *container);

/* Returns false if the cgroup of an executor that has exited cannot be removed yet. */
bool container_remove_cgroup(struct container *container);

void container_close(struct container *container);
