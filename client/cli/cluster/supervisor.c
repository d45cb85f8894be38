/*
 * The stop signals and SIGCHLD stay blocked and are read from a signalfd, so one poll() waits for
 * them and for the end of standard input.
 */
#include "client/cli/cluster/supervisor.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns the next signal. The end of `input_fd`, unless that is -1, counts as SIGINT. */
static int await_signal(int signal_fd, int input_fd)
{
    for (;;) {
        struct pollfd sources[] = {{.fd = signal_fd, .events = POLLIN},
                                   {.fd = input_fd, .events = POLLIN}};
        poll(sources, COUNT_OF(sources), -1);
        struct signalfd_siginfo info;
        if (sources[0].revents && read(signal_fd, &info, sizeof info) == sizeof info)
            return (int)info.ssi_signo;
        char discarded[128];
        if (sources[1].revents && read(input_fd, discarded, sizeof discarded) <= 0)
            return SIGINT;
    }
}

/*
 * Reaps every child that has ended, and sets `*failed` if one of them is a daemon that has failed.
 * A child need not be a daemon: as a container's first process, this one inherits all orphans.
 */
static void reap_children(const struct daemon_set *daemons, const struct daemon_process **failed)
{
    for (;;) {
        int status;
        pid_t pid = waitpid(-1, &status, WNOHANG);
        if (pid <= 0)
            return;
        vec_each(process, &daemons->processes)
            if (process->pid == pid && status != 0)
                *failed = process;
    }
}

/* If the set has a scheduler, that was started first. */
static bool has_cluster_ended(const struct daemon_set *daemons, bool is_draining)
{
    const struct daemon_process *first = &daemons->processes.items[0];
    if (first->role == ROLE_SCHEDULER && !is_draining)
        return !daemon_process_is_running(first);
    return daemon_set_count_running(daemons, ROLE_WORKER | ROLE_SRUN) == 0;
}

bool supervisor_run(const struct daemon_set *daemons, sigset_t stop_signals,
                    enum supervisor_stdin stdin_mode, struct error *err)
{
    int signal_fd = signalfd(-1, &stop_signals, SFD_CLOEXEC);
    if (signal_fd < 0)
        return fail_errno(err, "cannot watch for signals");
    int input_fd = stdin_mode == SUPERVISOR_STOPS_AT_EOF ? STDIN_FILENO : -1;

    const struct daemon_process *failed = NULL;
    bool is_draining = false;
    for (;;) {
        /* Reaping comes second, so that it sees the status of the daemon that has ended last. */
        bool has_ended = has_cluster_ended(daemons, is_draining);
        reap_children(daemons, &failed);
        if (has_ended)
            break;
        int number = await_signal(signal_fd, input_fd);
        if (number == SIGINT)
            break;
        if (number == SIGTERM && !is_draining) {
            daemon_set_signal(daemons, ROLE_WORKER, SIGTERM);
            daemon_set_end_sruns(daemons);
            is_draining = true;
        }
    }
    close(signal_fd);
    if (failed)
        return daemon_set_fail_as_ended(daemons, failed, err);
    return true;
}
