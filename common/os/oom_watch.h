/*
 * Tells whether the kernel has killed a process for lack of memory. Only privileged programs may
 * learn which process that was, so a caller blames it for a SIGKILL that has come at the same time.
 */
#pragma once

#include "common/os/cgroup.h"

struct oom_watch {
    struct cgroup counter; /* the nearest to this process that counts such kills, or else /proc */
    const char *file;
    uint64_t count, counted_at;
};

/* Starts to watch this process's cgroup and those below it, or else the whole machine. */
void oom_watch_init(struct oom_watch *watch, uint64_t now);

/* Forgets the kills so far, unless that was done within the last second. It is cheap to call. */
void oom_watch_refresh(struct oom_watch *watch, uint64_t now);

/* Whether there has been a kill since the last refresh or the last call of this. */
bool oom_watch_take_kill(struct oom_watch *watch);
