/*
 * The kernel charges a page of the worker's pool to whoever first touches it, and leaves the charge
 * there. So an executor's cgroup gathers charges for results that it no longer has anything to do
 * with. Each task's limit comes on top of the shared memory that is charged when the task starts.
 */
#include "worker/driver/executor_cgroup.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum {
    CPU_PERIOD_US = 100000,
    CPU_TASK_WEIGHT = 33, /* against 100; a nice value has no effect between cgroups */
};

static bool limit_cpu(const struct cgroup *cgroup, const struct worker_action *start,
                      struct error *err)
{
    if (start->is_cpu_only && !cgroup_write(cgroup, "cpu.weight", err, "%d", CPU_TASK_WEIGHT))
        return false;
    return start->cpus == 0 || cgroup_write(cgroup, "cpu.max", err, "%lu %d",
                                            start->cpus * CPU_PERIOD_US, CPU_PERIOD_US);
}

bool executor_cgroup_create(struct executor_cgroup *cgroup, const struct delegation *delegation,
                            const struct worker_action *start, pid_t pid, struct error *err)
{
    char name[32];
    snprintf(name, sizeof name, "executor-%d", pid);
    struct cgroup *own = &cgroup->cgroup;
    cgroup->exists = cgroup_create(own, &delegation->root, name, err);
    if (!cgroup->exists || !cgroup_write(own, "cgroup.procs", err, "%d", pid))
        return false;

    /* A task that has lost only one of its processes might hang, or give a partial result. */
    if (delegation->has_memory && !cgroup_write(own, "memory.oom.group", err, "1"))
        return false;
    cgroup->has_memory = delegation->has_memory;
    return !delegation->has_cpu || limit_cpu(own, start, err);
}

bool executor_cgroup_limit_memory(struct executor_cgroup *cgroup, uint64_t bytes, struct error *err)
{
    if (!cgroup->has_memory)
        return true;
    const struct cgroup *own = &cgroup->cgroup;
    cgroup->memory_limit = bytes;

    /* With swap, a task would crawl on beyond its limit. A kernel without swap has no such file. */
    struct error ignored;
    cgroup_write(own, "memory.swap.max", &ignored, "%s", bytes > 0 ? "0" : "max");
    if (bytes == 0)
        return cgroup_write(own, "memory.max", err, "max");
    uint64_t shared = cgroup_read_key(own, "memory.stat", "shmem", 0);
    return cgroup_write(own, "memory.max", err, "%lu", bytes + shared);
}

uint64_t executor_cgroup_oom_peak(const struct executor_cgroup *cgroup, uint64_t largest_process)
{
    const struct cgroup *own = &cgroup->cgroup;
    if (!cgroup->has_memory || cgroup_read_key(own, "memory.events", "oom_kill", 0) == 0)
        return 0;
    uint64_t peak = cgroup_read(own, "memory.peak", 0, largest_process);
    if (cgroup->memory_limit == 0)
        return peak;

    /* The kernel's peak covers earlier tasks too, which may have had higher limits. */
    bool has_reached_limit = cgroup_read_key(own, "memory.events", "oom", 0) > 0;
    return has_reached_limit ? cgroup->memory_limit : min_u64(peak, cgroup->memory_limit - 1);
}

void executor_cgroup_kill(const struct executor_cgroup *cgroup)
{
    struct error ignored;
    if (cgroup->exists)
        cgroup_write(&cgroup->cgroup, "cgroup.kill", &ignored, "1");
}

bool executor_cgroup_remove(struct executor_cgroup *cgroup)
{
    if (cgroup->exists && rmdir(cgroup->cgroup.folder) != 0 && errno == EBUSY)
        return false;
    cgroup->exists = cgroup->has_memory = false;
    return true;
}
