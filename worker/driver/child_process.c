/* The adjustments are not essential, so the process simply goes without any that is refused. */
#include "worker/driver/child_process.h"

#include "common/base/must.h"
#include "common/daemon/daemon.h"
#include "common/os/descendants.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ADDED_NICENESS = 5,
    ADDED_OOM_SCORE = 500, /* in thousandths of the RAM, of which the pools may take half */
    LARGEST_OOM_SCORE = 1000,
};

/* ---- Starting ---- */

static void plan_descriptors(posix_spawn_file_actions_t *actions, const struct channel_fds *fds)
{
    const int inherited[CHANNEL_FD_COUNT] = {fds->memory, fds->doorbells[0], fds->doorbells[1]};
    must(posix_spawn_file_actions_init(actions) == 0);
    must(posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) == 0);

    /* The worker's loop has taken the low numbers, so no copy overwrites a later original. */
    for (int i = 0; i < CHANNEL_FD_COUNT; i++)
        must(posix_spawn_file_actions_adddup2(actions, inherited[i], FIRST_CHANNEL_FD + i) == 0);
}

/* Signals that the worker blocks or ignores would stay so across exec. */
static void plan_attributes(posix_spawnattr_t *attributes)
{
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    must(posix_spawnattr_init(attributes) == 0);
    posix_spawnattr_setsigmask(attributes, &none);
    posix_spawnattr_setsigdefault(attributes, &all);
    posix_spawnattr_setflags(attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
}

pid_t child_process_spawn(const struct invocation *invocation, const struct channel_fds *fds)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    plan_descriptors(&actions, fds);
    plan_attributes(&attributes);
    pid_t pid;
    char **argv = invocation->argv.items;
    int code =
        posix_spawnp(&pid, argv[0], &actions, &attributes, argv, invocation->environment.items);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    errno = code;
    return code == 0 ? pid : -1;
}

/* ---- Adjusting ---- */

static int open_proc_file(pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);

    /* In a /proc that belongs to another PID namespace, the id would name a stranger. */
    return descendants_are_visible() ? open(path, O_RDWR | O_CLOEXEC) : -1;
}

/* A high limit breaks programs that use select(), and slows those that close every descriptor. */
void child_process_restore_file_limit(pid_t pid)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = min_u64(files.rlim_cur, daemon_original_file_limit());
    prlimit(pid, RLIMIT_NOFILE, &files, NULL);
}

void child_process_offer_to_oom_killer(pid_t pid)
{
    int fd = open_proc_file(pid, "oom_score_adj");
    if (fd < 0)
        return;
    char inherited[16] = "";
    if (pread(fd, inherited, sizeof inherited - 1, 0) > 0) {
        long score = strtol(inherited, NULL, 10) + ADDED_OOM_SCORE;
        dprintf(fd, "%ld", score < LARGEST_OOM_SCORE ? score : LARGEST_OOM_SCORE);
    }
    close(fd);
}

/*
 * Where the kernel groups processes by session, a nice value counts only within the session, and
 * the session has one of its own. Only ten of those may be changed in a second, machine-wide.
 */
bool child_process_lower_priority(pid_t pid)
{
    setpriority(PRIO_PGRP, pid, getpriority(PRIO_PROCESS, 0) + ADDED_NICENESS);
    int fd = open_proc_file(pid, "autogroup");
    if (fd < 0)
        return true;
    bool must_repeat = dprintf(fd, "%d", ADDED_NICENESS) < 0 && errno == EAGAIN;
    close(fd);
    return !must_repeat;
}

/* ---- Reaping ---- */

bool child_process_reap(pid_t pid, struct child_exit *end)
{
    int status;
    struct rusage usage;
    if (wait4(pid, &status, WNOHANG, &usage) != pid)
        return false;
    *end = (struct child_exit){
        .code = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
        .signal_number = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
        .peak_bytes = usage.ru_maxrss * KIB,
    };
    return true;
}
