/*
 * A test that fails ends at once, without its tear-down, and yet must leave no daemon behind. So a
 * cleanup process waits on a pipe from the test, and runs `treadle down` when the pipe closes.
 */
#include "tests/support/detached.h"

#include "tests/support/hosts.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t cleanup_pid;
static int cleanup_pipe; /* the writing end */

/* Up to three clusters may be running: the test's, the default one, and one on another host. */
static void start_cleanup_process(void)
{
    int ends[2];
    ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
    cleanup_pid = fork();
    if (cleanup_pid == 0) {
        setsid();
        dup2(ends[0], STDIN_FILENO);
        execlp("sh", "sh", "-c",
               "read -r _; exec >/dev/null 2>&1; set -- treadle down --keep --no-save; "
               "[ -d one ] && " ON_HOST_ONE "\"$@\"; \"$@\"; TREADLE_CLUSTER_FILE= \"$@\"",
               NULL);
        _exit(EXIT_FAILURE);
    }
    close(ends[0]);
    cleanup_pipe = ends[1];
}

void set_up_detached(void)
{
    char path[2 * PATH_MAX], here[PATH_MAX];
    snprintf(path, sizeof path, "%s:/usr/bin:/bin:/usr/sbin:/sbin", built("bin").text);
    ck_assert_ptr_nonnull(getcwd(here, sizeof here));
    clearenv();
    setenv("PATH", path, true);
    setenv("HOME", here, true);
    setenv("SOURCE", starting_folder(), true);
    setenv("TMPDIR", "tmp", true);
    setenv("CUDA_VISIBLE_DEVICES", "", true);
    setenv("TREADLE_CLUSTER_FILE", "cluster.yaml", true);
    setenv("TREADLE_TRANSPORT", "tcp", true);
    ck_assert_int_eq(mkdir("tmp", 0700), 0);
    start_cleanup_process();
}

void set_up_detached_hosts(void)
{
    make_hosts();
    enter_host("head");
    set_up_detached();
    ck_assert_int_eq(mkdir("one", 0700), 0);
}

void tear_down_detached(void)
{
    close(cleanup_pipe);
    ck_assert_int_eq(waitpid(cleanup_pid, NULL, 0), cleanup_pid);
    expect(1, "grep -rq --include='*.log' -e Sanitizer -e 'runtime error' .");
    processes_stop();
}

pid_t pid_from(const char *script)
{
    pid_t pid = (pid_t)strtol(expect(0, script), NULL, 10);
    ck_assert_int_gt(pid, 1);
    return pid;
}

static void kill_and_await(pid_t pid)
{
    kill(pid, SIGKILL);
    eventually(has_ended(pid));
}

void crash_daemon(const char *script)
{
    kill_and_await(pid_from(script));
}

/*
 * The file lists the scheduler first, so the scheduler dies before it can notice a worker's death.
 */
void crash_all_daemons(void)
{
    char *rest = (char *)expect(0, "awk '{ print $3 }' " PID_FILE);
    for (;;) {
        pid_t pid = (pid_t)strtol(rest, &rest, 10);
        if (pid <= 1)
            return;
        if (!has_ended(pid))
            kill_and_await(pid);
    }
}
