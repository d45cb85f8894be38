/*
 * The kernel lists a process's children by thread, in /proc/PID/task/TID/children. Those files are
 * read with bare system calls, since stdio and opendir() allocate.
 */
#include "common/os/descendants.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

enum {
    /* This bounds the stack. Deeper processes are reached once their ancestors have ended. */
    DEPTH_LIMIT = 16,
    POLL_INTERVAL_MS = 2,
};

/* ---- Listing children ---- */

/* Returns 0 if `text` does not start with a digit. */
static pid_t parse_pid(const char *text)
{
    pid_t pid = 0;
    for (; *text >= '0' && *text <= '9'; text++)
        pid = 10 * pid + (*text - '0');
    return pid;
}

/* Like stpcpy(). */
static char *append_pid(char *end, pid_t pid)
{
    if (pid >= 10)
        end = append_pid(end, pid / 10);
    *end++ = (char)('0' + pid % 10);
    *end = '\0';
    return end;
}

bool descendants_are_visible(void)
{
    char self[16] = "";
    return readlink("/proc/self", self, sizeof self - 1) > 0 && parse_pid(self) == getpid();
}

/* Each id in the file is followed by a space. */
static void each_child_of_thread(int threads_fd, pid_t thread, void (*visit)(pid_t, void *),
                                 void *context)
{
    char text[256];
    stpcpy(append_pid(text, thread), "/children");
    int fd = openat(threads_fd, text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    pid_t child = 0;
    for (ssize_t size; (size = read(fd, text, sizeof text)) > 0;) {
        for (ssize_t i = 0; i < size; i++) {
            if (text[i] != ' ') {
                child = 10 * child + (text[i] - '0');
            } else if (child > 0) {
                visit(child, context);
                child = 0;
            }
        }
    }
    close(fd);
}

void descendants_each_child(pid_t parent, void (*visit)(pid_t child, void *context), void *context)
{
    char path[32];
    stpcpy(append_pid(stpcpy(path, "/proc/"), parent), "/task");
    int fd = descendants_are_visible() ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0)
        return;
    alignas(struct dirent64) char entries[512];
    for (ssize_t size; (size = getdents64(fd, entries, sizeof entries)) > 0;) {
        for (ssize_t offset = 0; offset < size;) {
            const struct dirent64 *entry = (const void *)(entries + offset);
            pid_t thread = parse_pid(entry->d_name);
            if (thread > 0)
                each_child_of_thread(fd, thread, visit, context);
            offset += entry->d_reclen;
        }
    }
    close(fd);
}

/* ---- Signalling ---- */

struct sweep {
    int signal_number;
    descendants_judge *judge;
    void *context;
    unsigned depth;
    size_t remaining_count;
    bool has_reaped;
};

static void descend(struct sweep *sweep, pid_t parent, void (*visit)(pid_t, void *))
{
    if (sweep->depth == DEPTH_LIMIT)
        return;
    sweep->depth++;
    descendants_each_child(parent, visit, sweep);
    sweep->depth--;
}

/*
 * A process is stopped while its children are signalled. Otherwise a script could see one of them
 * end, and start its next command.
 */
static void signal_tree(pid_t pid, void *context)
{
    struct sweep *sweep = context;
    bool is_probe = sweep->signal_number == 0;
    sweep->remaining_count++;
    if (is_probe)
        return;
    kill(pid, SIGSTOP);
    descend(sweep, pid, signal_tree);
    kill(pid, sweep->signal_number);
    kill(pid, SIGCONT);
}

static void judge_child(pid_t pid, void *context)
{
    struct sweep *sweep = context;
    switch (sweep->judge ? sweep->judge(pid, sweep->context) : SPARE_NOTHING) {
    case SPARE_NOTHING:
        if (waitpid(pid, NULL, WNOHANG | __WALL) == pid)
            sweep->has_reaped = true;
        else
            signal_tree(pid, sweep);
        break;
    case SPARE_PROCESS:
        descend(sweep, pid, judge_child);
        break;
    case SPARE_TREE:
        break;
    }
}

size_t descendants_signal(int signal_number, descendants_judge *judge, void *context)
{
    /* A child that has ended during the sweep may have left orphans that the sweep did not list. */
    struct sweep sweep;
    do {
        sweep = (struct sweep){.signal_number = signal_number, .judge = judge, .context = context};
        descend(&sweep, getpid(), judge_child);
    } while (sweep.has_reaped && sweep.remaining_count == 0);
    return sweep.remaining_count;
}

bool descendants_await_end(int signal_number, uint64_t timeout, descendants_judge *judge,
                           void *context)
{
    uint64_t deadline = uv_hrtime() + timeout;
    while (descendants_signal(signal_number, judge, context) > 0) {
        if (uv_hrtime() >= deadline)
            return false;
        poll(NULL, 0, POLL_INTERVAL_MS);
    }
    return true;
}
