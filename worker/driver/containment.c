/*
 * Executors are subreapers, so a task's processes descend from its executor for as long as that
 * lives. When it exits they become the worker's children. So a child of the worker that is not an
 * executor is an orphan to be killed, unless the worker has strangers. It has those if it is the
 * init of a container, or was started as in `monitor & exec treadle-worker`. It then kills only
 * what is in the executor's session or cgroup, and their descendants.
 */
#include "worker/driver/containment.h"

#include "common/os/descendants.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

/* ---- The worker ---- */

static void note_stranger(pid_t child, void *context)
{
    (void)child;
    struct containment *containment = context;
    containment->has_strangers = true;
}

void containment_init(struct containment *containment, const struct logger *log)
{
    *containment = (struct containment){.log = log, .has_strangers = getpid() == 1};
    list_init(&containment->containers);
    descendants_each_child(getpid(), note_stranger, containment);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    struct error err;
    struct delegation *delegation = &containment->delegation;
    containment->has_delegation = delegation_enter(delegation, &err);
    if (containment->has_delegation)
        log_info(log, "enforcing %s, in the cgroup %s", delegation_describe(delegation),
                 delegation->root.folder);
    else
        log_at(log, err.status == TREADLE_UNSUPPORTED ? LOG_INFO : LOG_WARNING,
               "cpus and host_memory are not enforced: %s", err.message);
}

static enum reprieve judge_child(pid_t pid, void *context)
{
    const struct containment *containment = context;
    pid_t session = getsid(pid);
    list_each(container, &containment->containers, struct container, entry) {
        if (container->pid == pid && !container->has_exited)
            return SPARE_TREE;
        if (container->pid == session)
            return SPARE_NOTHING;
    }
    if (containment->has_strangers) {
        waitpid(pid, NULL, WNOHANG);
        return SPARE_TREE;
    }
    /* No task can join the worker's session, so one of the worker's libraries has started this. */
    return session == getsid(0) ? SPARE_TREE : SPARE_NOTHING;
}

bool containment_kill_orphans(struct containment *containment)
{
    return descendants_signal(SIGKILL, judge_child, containment) == 0;
}

/* ---- One executor ---- */

static void warn_of_missing_limit(const struct container *container, const struct error *cause)
{
    log_warning(container->owner->log, "process %d runs without its limits: %s", container->pid,
                cause->message);
}

void container_open(struct container *container, struct containment *containment,
                    const struct worker_action *start, pid_t pid)
{
    *container = (struct container){.owner = containment, .pid = pid};
    list_push_back(&containment->containers, &container->entry);
    oom_watch_init(&container->oom_watch, uv_hrtime());
    child_process_offer_to_oom_killer(pid);
    container->has_priority_to_lower = start->is_cpu_only && !child_process_lower_priority(pid);

    struct error err;
    if (containment->has_delegation &&
        !executor_cgroup_create(&container->cgroup, &containment->delegation, start, pid, &err))
        warn_of_missing_limit(container, &err);
}

void container_limit_memory(struct container *container, uint64_t bytes)
{
    struct error err;
    if (!executor_cgroup_limit_memory(&container->cgroup, bytes, &err))
        warn_of_missing_limit(container, &err);
}

void container_note_activity(struct container *container, uint64_t now)
{
    if (container->has_exited)
        return;
    oom_watch_refresh(&container->oom_watch, now);
    if (container->has_priority_to_lower)
        container->has_priority_to_lower = !child_process_lower_priority(container->pid);
}

void container_kill(struct container *container)
{
    if (container->has_exited) /* its id may be another process's by now */
        return;
    container->was_killed = true;
    executor_cgroup_kill(&container->cgroup);
    kill(-container->pid, SIGKILL);
}

static uint64_t find_oom_peak(struct container *container)
{
    if (container->exit.signal_number != SIGKILL || container->was_killed)
        return 0;
    uint64_t peak = container->exit.peak_bytes;
    if (container->cgroup.has_memory)
        return executor_cgroup_oom_peak(&container->cgroup, peak);
    return oom_watch_take_kill(&container->oom_watch) ? peak : 0;
}

bool container_reap(struct container *container)
{
    if (container->has_exited || !child_process_reap(container->pid, &container->exit))
        return false;
    container->oom_peak = find_oom_peak(container);
    container_kill(container);
    container->has_exited = true;
    return true;
}

bool container_remove_cgroup(struct container *container)
{
    return executor_cgroup_remove(&container->cgroup);
}

void container_close(struct container *container)
{
    list_remove(&container->entry);
}
