/* The worker ends an executor's processes if the executor dies first: see driver/containment.h. */
#include "worker/executor/runtime/leftovers.h"

#include "common/base/must.h"
#include "common/os/descendants.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Libraries take real-time signals from the lowest up, and Valgrind takes the highest. */
#define PARENT_DEATH_SIGNAL (SIGRTMAX - 1)

/* ---- The worker's death ---- */

static void on_parent_death(int signal_number)
{
    (void)signal_number;
    descendants_await_end(SIGKILL, KILLING_TIMEOUT, NULL, NULL);
    kill(-getpid(), SIGKILL);
    raise(SIGKILL);
}

void leftovers_init(struct leftovers *leftovers)
{
    leftovers->last_pid_fd = open("/proc/sys/kernel/ns_last_pid", O_RDONLY | O_CLOEXEC);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    struct sigaction action = {.sa_handler = on_parent_death};
    sigfillset(&action.sa_mask);
    bool is_handled = sigaction(PARENT_DEATH_SIGNAL, &action, NULL) == 0;
    prctl(PR_SET_PDEATHSIG, is_handled ? PARENT_DEATH_SIGNAL : SIGKILL);
}

/* ---- Keeping ---- */

static bool is_listed(const pid_list *list, pid_t pid)
{
    vec_each(listed, list)
        if (*listed == pid)
            return true;
    return false;
}

static void add_to_list(pid_t pid, void *context)
{
    pid_list *list = context;
    must(vec_push(list, pid));
}

pid_list leftovers_list_children(void)
{
    pid_list children = {0};
    descendants_each_child(getpid(), add_to_list, &children);
    return children;
}

void leftovers_keep(struct leftovers *leftovers, pid_t pid)
{
    if (!is_listed(&leftovers->kept, pid))
        add_to_list(pid, &leftovers->kept);
}

void leftovers_keep_new(struct leftovers *leftovers, const pid_list *before)
{
    pid_list children = leftovers_list_children();
    vec_each(child, &children)
        if (!is_listed(before, *child))
            leftovers_keep(leftovers, *child);
    vec_free(&children);
}

/* Libraries start these on first use, and do not survive their loss. A name is cut to 15 bytes. */
static bool is_known_helper(pid_t pid)
{
    static const char *const names[] = {"torch_shm_manag\n", "orted\n", "prte\n", "prted\n"};
    char path[32], name[32] = "";
    snprintf(path, sizeof path, "/proc/%d/comm", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool is_read = fgets(name, sizeof name, file) != NULL;
    fclose(file);
    for (size_t i = 0; is_read && i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

/* ---- Finding and ending ---- */

static bool has_children(void)
{
    siginfo_t ignored;
    return waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

/* Listing children takes a file for each thread, so it is worth knowing that none can be new. */
static bool may_have_new_processes(struct leftovers *leftovers)
{
    char text[16] = "";
    if (pread(leftovers->last_pid_fd, text, sizeof text - 1, 0) <= 0)
        return true;
    long previous = leftovers->last_pid;
    leftovers->last_pid = strtol(text, NULL, 10);
    return leftovers->last_pid != previous;
}

/* Returns the processes that are not kept yet, which the caller frees. */
static pid_list find_new(struct leftovers *leftovers)
{
    pid_list children = leftovers_list_children();
    if (is_listed(&children, leftovers->fork_server))
        descendants_each_child(leftovers->fork_server, add_to_list, &children);
    else
        leftovers->fork_server = 0;

    /* The list is made afresh, because the id of a kept process that has gone may be used again. */
    pid_list kept = {0}, found = {0};
    vec_each(child, &children) {
        bool is_kept = is_listed(&leftovers->kept, *child) || is_known_helper(*child);
        add_to_list(*child, is_kept ? &kept : &found);
    }
    vec_free(&leftovers->kept);
    leftovers->kept = kept;
    vec_free(&children);
    return found;
}

static enum reprieve judge(pid_t pid, void *context)
{
    const struct leftovers *leftovers = context;
    if (pid == leftovers->fork_server)
        return SPARE_PROCESS;
    return is_listed(&leftovers->kept, pid) ? SPARE_TREE : SPARE_NOTHING;
}

/* Later tasks must not each wait for a process that cannot be killed. */
static enum reprieve give_up_on(pid_t pid, void *context)
{
    if (judge(pid, context) == SPARE_NOTHING)
        leftovers_keep(context, pid);
    return judge(pid, context);
}

static void end_unkept(struct leftovers *leftovers, const char *function)
{
    if (descendants_await_end(0, LINGERING_TIMEOUT, judge, leftovers))
        return;
    fprintf(stderr, "treadle: %s left processes running, and they have been stopped\n", function);
    descendants_signal(SIGTERM, judge, leftovers);
    if (!descendants_await_end(0, TERMINATING_TIMEOUT, judge, leftovers) &&
        !descendants_await_end(SIGKILL, KILLING_TIMEOUT, judge, leftovers))
        descendants_signal(0, give_up_on, leftovers);
}

void leftovers_end(struct leftovers *leftovers, const char *function)
{
    if (!has_children() || !may_have_new_processes(leftovers))
        return;
    pid_list found = find_new(leftovers);
    if (found.count > 0) {
        if (leftovers->review)
            leftovers->review(found.items, found.count);
        end_unkept(leftovers, function);
    }
    vec_free(&found);
}
