/*
 * The command that asks whether a daemon runs is often not the command that has started it. So the
 * answer comes from /proc, and not from waitpid().
 */
#include "client/cli/cluster/daemon_process.h"

#include "common/daemon/log_file.h"
#include "common/os/process_stat.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

bool daemon_process_is_running(const struct daemon_process *process)
{
    return process->start_time != 0 && process_stat(process->pid).start_time == process->start_time;
}

bool daemon_process_is_suspended(const struct daemon_process *process)
{
    struct process_stat stat = process_stat(process->pid);
    return stat.is_suspended && stat.start_time == process->start_time;
}

void daemon_process_end_input(const struct daemon_process *process)
{
    shutdown(process->input_fd, SHUT_WR);
}

/* ---- In the child, between fork and exec ---- */

static void stop_with_parent(enum daemon_role role, pid_t parent)
{
    int signal_number = role == ROLE_SRUN ? SIGTERM : SIGINT;
    if (prctl(PR_SET_PDEATHSIG, signal_number) < 0)
        _exit(EXIT_FAILURE);
    if (getppid() != parent) /* the parent died before the signal was set up */
        _exit(EXIT_FAILURE);
}

/* Signals that are blocked or ignored would stay so across exec. */
static void reset_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
}

static _Noreturn void exec_daemon(const char *const *argv, int input_fd, int log_fd)
{
    reset_signals();
    dup2(log_fd, STDOUT_FILENO);
    dup2(log_fd, STDERR_FILENO);
    dup2(input_fd >= 0 ? input_fd : open("/dev/null", O_RDONLY), STDIN_FILENO);
    closefrom(STDERR_FILENO + 1);
    execvp(argv[0], (char **)argv);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", argv[0], strerror(errno));
    _exit(EXIT_FAILURE);
}

/* ---- Starting ---- */

/* `input_fd` becomes the process's standard input, unless it is -1. */
static bool spawn(struct daemon_process *process, const char *const *argv, int input_fd,
                  const char *log_path, struct error *err)
{
    int log_fd =
        log_path ? open(log_path, O_WRONLY | O_CREAT | O_APPEND, 0600) : dup(STDERR_FILENO);
    if (log_fd < 0)
        return fail_errno(err, "cannot write to %s", log_path ? log_path : "standard error");

    pid_t parent = getpid(), pid = fork();
    if (pid == 0) {
        setsid(); /* so that no terminal signals the daemon */
        if (log_path)
            setenv(LOG_FILE_VARIABLE, log_path, true);
        else
            stop_with_parent(process->role, parent);
        exec_daemon(argv, input_fd, log_fd);
    }
    if (pid < 0) {
        error_set_errno(err, "cannot start %s", process->name);
        close(log_fd);
        return false;
    }
    close(log_fd);
    process->pid = pid;
    process->start_time = process_stat(pid).start_time;
    return true;
}

bool daemon_process_start(struct daemon_process *process, enum daemon_role role, const char *name,
                          const char *const *argv, const char *log_path, struct error *err)
{
    *process = (struct daemon_process){.role = role};
    snprintf(process->name, sizeof process->name, "%s", name);
    if (role != ROLE_SRUN)
        return spawn(process, argv, -1, log_path, err);

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot start %s", name);
    process->input_fd = ends[0];
    bool ok = spawn(process, argv, ends[1], log_path, err);
    close(ends[1]);
    if (!ok)
        close(ends[0]);
    return ok;
}
