/*
 * This process is a subreaper, so a command's orphans become its children, even those that have
 * left the group. With no child left, then, nothing is left of the command.
 */
#include "common/daemon/daemon.h"
#include "worker/ipc/claims.h"
#include "worker/shell/shell.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* For the likes of the tee in `command > >(tee log)`, which is about to end by itself. */
#define LINGER_TIME (100 * MILLISECOND)
#define TERMINATE_TIME SECOND
#define KILL_TIME (500 * MILLISECOND)
#define KILL_INTERVAL (10 * MILLISECOND)
_Static_assert(TERMINATE_TIME + KILL_TIME < STOP_TIMEOUT, "the worker would not wait for this");

static void signal_all(const struct family *family, int signal_number)
{
    kill(-family->leader, signal_number);
    FILE *children = fopen("/proc/thread-self/children", "re");
    if (!children)
        return;
    for (char word[16]; fscanf(children, "%15s", word) == 1;) {
        pid_t child = (pid_t)strtol(word, NULL, 10);
        if (child > 0 && getpgid(child) != family->leader)
            kill(child, signal_number);
    }
    fclose(children);
}

static void enter(struct family *family, int state, uint64_t until)
{
    family->state = state;
    family->state_ends = until;
}

struct family family_of(pid_t leader)
{
    return (struct family){.leader = leader, .state = FAMILY_RUNNING, .state_ends = NEVER};
}

void family_stop(struct family *family, uint64_t now)
{
    if (family->state == FAMILY_RUNNING)
        error_set(&family->failure, TREADLE_FAILED, "it was stopped");
    else if (family->state != FAMILY_LINGERING)
        return;
    family->has_left_others = family->state == FAMILY_LINGERING;
    signal_all(family, SIGTERM);
    enter(family, FAMILY_TERMINATING, now + TERMINATE_TIME);
}

/* False if no child is left. */
static bool reap(struct family *family, uint64_t now)
{
    pid_t child;
    for (int status; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (child != family->leader || family->state != FAMILY_RUNNING)
            continue;
        if (status != 0)
            describe_exit(&family->failure, WIFEXITED(status) ? WEXITSTATUS(status) : 0,
                          WIFSIGNALED(status) ? WTERMSIG(status) : 0);
        enter(family, FAMILY_LINGERING, now + LINGER_TIME);
    }
    return child == 0;
}

uint64_t family_tend(struct family *family, uint64_t now)
{
    if (!reap(family, now))
        enter(family, FAMILY_GONE, NEVER);
    else if (now >= family->state_ends && family->state == FAMILY_LINGERING)
        family_stop(family, now);
    else if (now >= family->state_ends && family->state == FAMILY_TERMINATING)
        enter(family, FAMILY_KILLING, now + KILL_TIME);
    else if (now >= family->state_ends)
        enter(family, FAMILY_ABANDONED, NEVER);

    if (family->state != FAMILY_KILLING)
        return family->state_ends;
    signal_all(family, SIGKILL); /* again and again, since each death may leave new orphans */
    return now + KILL_INTERVAL;
}
