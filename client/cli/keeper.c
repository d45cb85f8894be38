#include "client/cli/keeper.h"

#include "common/os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

/* ---- Keeping ---- */

/* The next signal. The end of standard input counts as SIGINT. */
static int await_signal(int signals, bool until_eof)
{
    for (;;) {
        struct pollfd sources[] = {{signals, POLLIN}, {until_eof ? STDIN_FILENO : -1, POLLIN}};
        struct signalfd_siginfo info;
        poll(sources, COUNT_OF(sources), -1);
        if (sources[0].revents && read(signals, &info, sizeof info) == sizeof info)
            return (int)info.ssi_signo;
        if (sources[1].revents && read(STDIN_FILENO, &info, sizeof info) <= 0)
            return SIGINT;
    }
}

/*
 * Gives the last daemon that has failed, or else `failed`. In a container, orphans come here too.
 */
static const struct daemon *reap(const struct daemons *daemons, const struct daemon *failed)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        vec_each(daemon, &daemons->list)
            if (daemon->pid == pid && status != 0)
                failed = daemon;
    return failed;
}

bool keep(const struct daemons *daemons, sigset_t signals, bool until_eof, struct error *err)
{
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot watch for signals");

    const struct daemon *first = &daemons->list.items[0], *failed = NULL;
    for (bool is_draining = false;;) {
        bool is_over = first->role == ROLE_SCHEDULER && !is_draining
                           ? !daemon_is_running(first)
                           : daemons_count(daemons, ROLE_WORKER | ROLE_LAUNCHER) == 0;
        failed = reap(daemons, failed);
        int number = is_over ? SIGINT : await_signal(fd, until_eof);
        if (number == SIGINT)
            break;
        if (number == SIGTERM && !is_draining)
            daemons_signal(daemons, ROLE_WORKER, SIGTERM);
        is_draining |= number == SIGTERM;
    }
    close(fd);
    return !failed || fail_as_ended(daemons, failed, err);
}

/* ---- A private cluster's keeper. Its standard input is a socket to the process that it serves. */

struct announcement {
    struct error failure; /* TREADLE_OK if the cluster is ready */
    char cluster_file[PATH_MAX];
};

/* Under Slurm, the other nodes must see it. */
static bool make_folder(const struct launch *launch, char folder[static PATH_MAX],
                        struct error *err)
{
    bool is_shared = launch->workers == WORKERS_BY_SRUN;
    char parent[PATH_MAX] = "";
    size_t size = sizeof parent;
    (is_shared ? uv_os_homedir : uv_os_tmpdir)(parent, &size);
    snprintf(folder, PATH_MAX, "%s/%streadle-XXXXXX", parent, is_shared ? "." : "");
    return mkdtemp(folder) || fail_errno(err, "cannot make a folder in %s", parent);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static _Noreturn void become_keeper(struct launch launch, int lifeline)
{
    setsid();
    signal(SIGPIPE, SIG_IGN);
    sigset_t signals = hold_stop_signals();
    dup2(lifeline, STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    closefrom(STDERR_FILENO + 1);

    struct announcement news = {0};
    struct daemons daemons = {0};
    struct error err;
    char folder[PATH_MAX];
    bool has_folder = make_folder(&launch, folder, &err);
    snprintf(news.cluster_file, sizeof news.cluster_file, "%s/cluster.yaml", folder);
    launch.cluster_file = news.cluster_file;
    bool is_ready = has_folder && launch_daemons(&launch, &daemons, &err) &&
                    launch_await(&launch, &daemons, JOIN_TIME, &err);
    if (!is_ready)
        news.failure = err;
    if (file_write_all(STDIN_FILENO, (struct span){&news, sizeof news}) && is_ready)
        keep(&daemons, signals, true, &err);

    shutdown(STDIN_FILENO, SHUT_RDWR); /* which srun passes on to the nodes */
    daemons_stop(&daemons, ROLE_WORKER | ROLE_LAUNCHER);
    if (has_folder)
        nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    _exit(EXIT_SUCCESS);
}

bool private_cluster_start(struct private_cluster *cluster, struct launch launch, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot start a cluster");
    *cluster = (struct private_cluster){fork(), ends[0]};
    if (cluster->keeper == 0)
        become_keeper(launch, ends[1]);
    close(ends[1]);
    if (cluster->keeper < 0) {
        close(ends[0]);
        return fail_errno(err, "cannot start a cluster");
    }

    struct announcement news;
    if (recv(cluster->lifeline, &news, sizeof news, MSG_WAITALL) != sizeof news)
        error_set(&news.failure, TREADLE_FAILED, "the process that starts it has died");
    if (news.failure.status != TREADLE_OK) {
        private_cluster_stop(cluster);
        *err = news.failure;
        return fail_within(err, "cannot start a cluster");
    }
    memcpy(cluster->cluster_file, news.cluster_file, PATH_MAX);
    return true;
}

void private_cluster_stop(const struct private_cluster *cluster)
{
    shutdown(cluster->lifeline, SHUT_WR);
    while (waitpid(cluster->keeper, NULL, 0) < 0 && errno == EINTR)
        continue;
    close(cluster->lifeline);
}
