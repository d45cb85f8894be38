/* Both versions of cgroups, and /proc/vmstat, have a line that starts with "oom_kill". */
#include "common/os/oom_watch.h"

#define NO_COUNT UINT64_MAX

static uint64_t read_count(const struct oom_watch *watch)
{
    return cgroup_read_key(&watch->counter, watch->file, "oom_kill", NO_COUNT);
}

void oom_watch_init(struct oom_watch *watch, uint64_t now)
{
    watch->counted_at = now;
    struct cgroup *cgroup = &watch->counter;
    for (bool more = cgroup_find(cgroup, "memory"); more; more = cgroup_ascend(cgroup)) {
        watch->file = cgroup->is_version_2 ? "memory.events" : "memory.oom_control";
        watch->count = read_count(watch);
        if (watch->count != NO_COUNT)
            return;
    }
    watch->counter = (struct cgroup){.folder = "/proc"};
    watch->file = "vmstat";
    watch->count = read_count(watch);
}

void oom_watch_refresh(struct oom_watch *watch, uint64_t now)
{
    if (now < watch->counted_at + SECOND)
        return;
    watch->count = read_count(watch);
    watch->counted_at = now;
}

bool oom_watch_take_kill(struct oom_watch *watch)
{
    uint64_t previous = watch->count;
    watch->count = read_count(watch);
    return watch->count != NO_COUNT && watch->count > previous;
}
