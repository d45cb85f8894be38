/*
 * A forked supervisor process starts the daemons and cleans up after them. Its standard input is a
 * socket to the command. The supervisor reports through the socket how the start went, and stops
 * the cluster when the socket ends. That also happens if the command is killed.
 */
#include "client/cli/cluster/private_cluster.h"

#include "client/cli/base/stop_signals.h"
#include "client/cli/cluster/daemon_set.h"
#include "client/cli/cluster/startup.h"
#include "client/cli/cluster/supervisor.h"
#include "common/os/delegation.h"
#include "common/os/file.h"

#include <errno.h>
#include <ftw.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

/* The one message from the supervisor to the command. */
struct start_report {
    struct error error; /* its status is TREADLE_OK if the cluster is ready */
    char cluster_file[PATH_MAX];
};

/* ---- In the supervisor process ---- */

/* Under Slurm the other nodes must see the cluster file, so it goes in the shared home folder. */
static bool make_folder(const struct startup_spec *spec, char folder[static PATH_MAX],
                        struct error *err)
{
    char parent[PATH_MAX] = "";
    size_t size = sizeof parent;
    if (spec->workers == WORKERS_BY_SRUN) {
        uv_os_homedir(parent, &size);
        snprintf(folder, PATH_MAX, "%s/.treadle-XXXXXX", parent);
    } else {
        uv_os_tmpdir(parent, &size);
        snprintf(folder, PATH_MAX, "%s/treadle-XXXXXX", parent);
    }
    if (!mkdtemp(folder))
        return fail_errno(err, "cannot make a folder in %s", parent);
    return true;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void remove_folder(const char *folder)
{
    int open_folder_limit = 4;
    nftw(folder, remove_entry, open_folder_limit, FTW_DEPTH | FTW_PHYS);
}

static _Noreturn void run_supervisor(struct startup_spec spec, int command_fd)
{
    setsid(); /* so that Ctrl-C reaches only the command, which cancels the job first */
    signal(SIGPIPE, SIG_IGN);
    sigset_t stop_signals = stop_signals_block();
    dup2(command_fd, STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    closefrom(STDERR_FILENO + 1);

    struct start_report report = {0};
    struct daemon_set daemons = {0};
    struct error err;
    char folder[PATH_MAX];
    bool has_folder = make_folder(&spec, folder, &err);
    snprintf(report.cluster_file, sizeof report.cluster_file, "%s/cluster.yaml", folder);
    spec.cluster_file = report.cluster_file;
    bool is_ready = has_folder && startup_start_daemons(&spec, &daemons, &err) &&
                    startup_await_ready(&spec, &daemons, DEFAULT_JOIN_TIMEOUT, &err);
    if (!is_ready)
        report.error = err;
    bool is_reported = file_write_all(STDIN_FILENO, (struct span){&report, sizeof report});
    if (is_ready && is_reported)
        supervisor_run(&daemons, stop_signals, SUPERVISOR_STOPS_AT_EOF, &err);

    daemon_set_stop(&daemons, ROLE_WORKER | ROLE_SRUN);
    if (has_folder)
        remove_folder(folder);
    _exit(EXIT_SUCCESS);
}

/* ---- In the command ---- */

static bool fork_supervisor(struct private_cluster *cluster, struct startup_spec spec,
                            struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot start a cluster");
    pid_t pid = fork();
    if (pid == 0)
        run_supervisor(spec, ends[1]);
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return fail_errno(err, "cannot start a cluster");
    }
    *cluster = (struct private_cluster){.supervisor = pid, .supervisor_fd = ends[0]};
    return true;
}

bool private_cluster_start(struct private_cluster *cluster, struct startup_spec spec,
                           struct error *err)
{
    delegation_pass_on();
    if (!fork_supervisor(cluster, spec, err))
        return false;
    struct start_report report;
    if (recv(cluster->supervisor_fd, &report, sizeof report, MSG_WAITALL) != sizeof report)
        error_set(&report.error, TREADLE_FAILED, "the process that starts it has died");
    if (report.error.status != TREADLE_OK) {
        private_cluster_stop(cluster);
        *err = report.error;
        return fail_within(err, "cannot start a cluster");
    }
    memcpy(cluster->cluster_file, report.cluster_file, sizeof cluster->cluster_file);
    return true;
}

void private_cluster_stop(const struct private_cluster *cluster)
{
    shutdown(cluster->supervisor_fd, SHUT_WR);
    while (waitpid(cluster->supervisor, NULL, 0) < 0 && errno == EINTR)
        continue;
    close(cluster->supervisor_fd);
}
