/*
 * Tests that a task's processes end with it, and that its limits are enforced and explained.
 *
 * The cgroups here are stand-ins: folders of plain files, to which a worker is led by covering its
 * files in /proc. The tests play the kernel. tests/cgroups does the like with a real one.
 */
#include "common/os/file.h"
#include "tests/support/cluster.h"
#include "tests/support/shell.h"
#include "tests/unit/require.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Writes the ids of the shell executor and of a daemon that ignores SIGTERM, and never ends. */
#define DAEMON_SCRIPT                                                                       \
    "echo $PPID >executor; (trap '' TERM; setsid sh -c 'echo $$ >new; mv new daemon; exec " \
    "sleep 600' &); exec sleep 600"

static pid_t await_pid(const char *path)
{
    eventually(access(path, F_OK) == 0);
    char *text = read_file(path);
    pid_t pid = (pid_t)strtol(text, NULL, 10);
    free(text);
    require(pid > 1);
    return pid;
}

/* Starts w0 from a script that first runs `prelude`, and a scheduler and a client. */
static void start_cluster_after(const char *wrapper, const char *prelude)
{
    start_scheduler(NULL);
    char script[1024];
    snprintf(script, sizeof script, "%s\nexec treadle-worker --name w0 --device cpu", prelude);
    write_file("worker.sh", script);
    snprintf(script, sizeof script, "exec %s bash -e worker.sh", wrapper);
    workers[0] = start_script(script);
    connect_client(1);
}

/* ---- Processes ---- */

START_TEST(a_functions_daemon_ends_with_it_but_its_states_stays)
{
    start_cluster(1, NULL);
    pid_t kept = (pid_t)number_of(submit("keep_child", ));
    ck_assert(has_ended((pid_t)number_of(submit("leave_child", ))));
    ck_assert(!has_ended(kept));
    assert_contains(process_log(workers[0]), "leave_child left processes running");
}
END_TEST

START_TEST(what_an_executor_keeps_ends_when_its_worker_is_killed)
{
    start_cluster(1, NULL);
    pid_t kept = (pid_t)number_of(submit("keep_child", ));
    eventually(getsid(kept) == kept);
    ck_assert_int_eq(process_stop(workers[0], SIGKILL), 128 + SIGKILL);
    eventually(has_ended(kept));
}
END_TEST

START_TEST(a_commands_daemon_ends_when_its_executor_is_killed)
{
    start_cluster(1, NULL);
    write_file("script", DAEMON_SCRIPT);
    struct process *run = start_script("exec treadle run -- sh script");
    pid_t daemon = await_pid("daemon");
    kill(await_pid("executor"), SIGKILL);
    ck_assert_int_ne(process_wait(run), 0);
    ck_assert(has_ended(daemon));
}
END_TEST

START_TEST(a_worker_spares_the_processes_that_it_has_inherited)
{
    start_cluster_after("", "setsid sleep 600 & echo $! >stranger");
    pid_t stranger = await_pid("stranger");
    kill((pid_t)whereabouts_on("w0").executor, SIGKILL);
    await_log(workers[0], "has ended");
    bool was_spared = !has_ended(stranger);
    kill(stranger, SIGKILL);
    ck_assert(was_spared);
}
END_TEST

/* ---- Stand-ins for the kernel's files ---- */

#define UNSHARE "unshare --mount --map-root-user"

/* Gives the worker the cgroup "tree/unit". What the test has put in cgroup.procs stays there. */
static void start_cluster_in_tree(bool is_marked)
{
    mkdir("tree", 0700);
    mkdir("tree/unit", 0700);
    if (is_marked)
        require(setxattr("tree/unit", "user.delegate", "1", 1, 0) == 0);
    write_file("tree/unit/cgroup.controllers", "cpuset cpu io memory pids\n");
    write_file("own", "0::/unit\n");
    start_cluster_after(UNSHARE, "echo \"30 1 0:26 / $PWD/tree rw - cgroup2 cgroup2 rw\" >mounts\n"
                                 "mount --bind own /proc/$$/cgroup\n"
                                 "mount --bind mounts /proc/$$/mountinfo\n"
                                 "echo $$ >>tree/unit/cgroup.procs\n"
                                 "export TREADLE_HOST_CPUS=4");
}

/* Gives the worker and its executors no cgroup, and the file "vmstat" in place of the machine's. */
static void start_cluster_without_cgroups(void)
{
    write_file("vmstat", "oom_kill 7\n");
    start_cluster_after(UNSHARE, "mount -t tmpfs none /sys/fs; mount --bind vmstat /proc/vmstat");
}

static const char *file_of(pid_t executor, const char *name)
{
    static char path[128];
    snprintf(path, sizeof path, "tree/unit/executor-%d/%s", executor, name);
    return path;
}

#define assert_file(path, expected)            \
    do {                                       \
        char *contents_ = read_file(path);     \
        ck_assert_str_eq(contents_, expected); \
        free(contents_);                       \
    } while (0)

static pid_t executor_with(uint32_t cpus, uint64_t host_memory)
{
    return (pid_t)whereabouts_of(submit("whereabouts", .cpus = cpus, .host_memory = host_memory))
        .executor;
}

/* ---- Limits ---- */

START_TEST(each_task_has_its_limits_in_its_executors_cgroup)
{
    start_cluster_in_tree(true);
    assert_contains(process_log(workers[0]), "enforcing cpus and host_memory");
    ck_assert_int_eq(await_pid("tree/unit/treadle-daemons/cgroup.procs"), workers[0]->pid);

    pid_t executor = executor_with(3, 100 * MIB);
    ck_assert_int_eq(await_pid(file_of(executor, "cgroup.procs")), executor);
    assert_file(file_of(executor, "cpu.max"), "300000 100000");
    assert_file(file_of(executor, "memory.max"), "104857600");
    assert_file(file_of(executor, "memory.swap.max"), "0");

    /* The results of earlier tasks do not count. */
    write_file(file_of(executor, "memory.stat"), "anon 5\nshmem 1000\n");
    ck_assert_int_eq(executor_with(3, 100 * MIB), executor);
    assert_file(file_of(executor, "memory.max"), "104858600");

    ck_assert_int_eq(executor_with(3, 0), executor);
    assert_file(file_of(executor, "memory.max"), "max");
    ck_assert_int_ne(access(file_of(executor_with(0, 0), "cpu.max"), F_OK), 0);
}
END_TEST

static void assert_tree_is_untouched(void)
{
    executor_with(1, 100 * MIB);
    ck_assert_str_eq(expect(0, "ls tree/unit"), "cgroup.controllers\ncgroup.procs\n");
}

START_TEST(a_cgroup_that_is_only_writable_is_left_alone)
{
    start_cluster_in_tree(false);
    assert_tree_is_untouched();
    assert_contains(process_log(workers[0]), "/tree/unit is not delegated");
}
END_TEST

START_TEST(a_cgroup_that_is_delegated_to_another_program_is_left_alone)
{
    expect(0, "mkdir -p tree/unit; echo 1 >tree/unit/cgroup.procs");
    start_cluster_in_tree(true);
    assert_tree_is_untouched();
    assert_contains(process_log(workers[0]), "/tree/unit has other processes");
}
END_TEST

/* ---- Kills for lack of memory. A gate that is run again would never end. ---- */

START_TEST(a_task_that_outgrows_its_host_memory_is_told_so_and_not_retried)
{
    start_cluster_in_tree(true);
    pid_t executor = executor_with(0, 0);
    struct gate gate = gate_submit(TREADLE_TASK(.host_memory = 100 * MIB, .retries = 3));
    gate_await_running(&gate);
    write_file(file_of(executor, "memory.events"), "max 9\noom 1\noom_kill 1\n");
    write_file(file_of(executor, "memory.peak"), "900000000\n");
    kill(executor, SIGKILL);
    assert_fails(outcome_of(gate.future), TREADLE_NO_MEMORY,
                 "at a peak of 100 MiB, and needs more than its host_memory of 100 MiB");
    assert_file(file_of(executor, "cgroup.kill"), "1");
}
END_TEST

START_TEST(a_task_that_is_killed_within_its_host_memory_may_be_retried)
{
    start_cluster_without_cgroups();
    pid_t executor = executor_with(0, 0);
    struct gate gate = gate_submit(TREADLE_TASK(.host_memory = GIB, .retries = 1));
    gate_await_running(&gate);
    write_file("vmstat", "oom_kill 8\n");
    kill(executor, SIGKILL);
    await_log(workers[0], "killed for lack of RAM");
    gate_await_running(&gate);
    gate_open(&gate);
    assert_ok(outcome_of(gate.future));
}
END_TEST

START_TEST(the_kernels_kill_is_told_from_another_without_cgroups)
{
    start_cluster_without_cgroups();
    pid_t executor = executor_with(0, 0);
    struct gate gate = gate_start("w0");
    kill(executor, SIGKILL);
    assert_fails(outcome_of(gate.future), TREADLE_FAILED, "its executor was killed by SIGKILL");

    executor = executor_with(0, 0);
    gate = gate_submit(TREADLE_TASK(.retries = 3));
    gate_await_running(&gate);
    write_file("vmstat", "oom_kill 8\n");
    kill(executor, SIGKILL);
    assert_fails(outcome_of(gate.future), TREADLE_NO_MEMORY,
                 "killed for lack of RAM, at a peak of");
}
END_TEST

START_TEST(a_command_is_told_its_peak_without_cgroups)
{
    start_cluster_without_cgroups();
    expect_text(1, "treadle run -- sh -c 'kill -9 $$'", "killed by SIGKILL");

    write_file("script", "echo >>tries; dd if=/dev/zero of=/dev/null bs=200M count=1\n"
                         "echo oom_kill 8 >vmstat; sh -c 'kill -9 $$'");
    expect_text(1, "treadle run --retries 2 -- sh script", "for lack of RAM, at a peak of 20");
    assert_file("tries", "\n");
}
END_TEST

static bool can_make_stand_ins(void)
{
    if (getxattr(P_tmpdir, "user.delegate", NULL, 0) < 0 && errno == ENOTSUP)
        return false;
    pid_t child = fork();
    if (child == 0)
        _exit(unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    int status;
    return waitpid(child, &status, 0) == child && status == 0;
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("containment");
    add_tcp_cluster_tests(suite, TESTS(a_functions_daemon_ends_with_it_but_its_states_stays,
                                       what_an_executor_keeps_ends_when_its_worker_is_killed,
                                       a_commands_daemon_ends_when_its_executor_is_killed,
                                       a_worker_spares_the_processes_that_it_has_inherited));
    const TTest *const *with_stand_ins =
        TESTS(each_task_has_its_limits_in_its_executors_cgroup,
              a_cgroup_that_is_only_writable_is_left_alone,
              a_cgroup_that_is_delegated_to_another_program_is_left_alone,
              a_task_that_outgrows_its_host_memory_is_told_so_and_not_retried,
              a_task_that_is_killed_within_its_host_memory_may_be_retried,
              the_kernels_kill_is_told_from_another_without_cgroups,
              a_command_is_told_its_peak_without_cgroups);
    if (can_make_stand_ins())
        add_mixed_cluster_tests(suite, with_stand_ins);
    else
        skip_tests("they need a mount namespace, and a file system with attributes",
                   with_stand_ins);
    return suite;
}
