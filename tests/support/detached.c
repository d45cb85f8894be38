#include "tests/support/detached.h"

#include "tests/support/hosts.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t janitor;
static int janitors_cue;

/* A test that fails just ends, and must not leave detached daemons behind. */
static void start_janitor(void)
{
    int ends[2];
    ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
    if ((janitor = fork()) == 0) {
        setsid();
        dup2(ends[0], STDIN_FILENO);
        execlp("sh", "sh", "-c",
               "read -r _; exec >/dev/null 2>&1; set -- treadle down --keep --no-save; "
               "[ -d one ] && " ON_ONE "\"$@\"; \"$@\"; TREADLE_CLUSTER_FILE= \"$@\"",
               NULL);
        _exit(EXIT_FAILURE);
    }
    close(ends[0]);
    janitors_cue = ends[1];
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
    start_janitor();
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
    close(janitors_cue);
    ck_assert_int_eq(waitpid(janitor, NULL, 0), janitor);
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

void crash(const char *script)
{
    kill_and_await(pid_from(script));
}

/* The record has the scheduler first, which so hears of no worker's end. */
void crash_all(void)
{
    char *rest = (char *)expect(0, "awk '{ print $3 }' " RECORD);
    for (pid_t pid; (pid = (pid_t)strtol(rest, &rest, 10)) > 1;)
        if (!has_ended(pid))
            kill_and_await(pid);
}
