/*
 * Tests how a worker runs shell commands, how it drains, and how it treats other users of its GPU.
 */
#include "tests/stand_ins/machine.h"
#include "tests/support/cluster.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

/* Starts `treadle run` on a job whose one task runs `script`. `keys` are more YAML lines for it. */
static struct process *start_job(const char *script, const char *keys)
{
    static int count;
    char name[32], job[256];
    snprintf(name, sizeof name, "script-%d", ++count);
    write_file(name, script);
    snprintf(job, sizeof job, "tasks:\n- name: t\n  run: [sh, %s]\n  %s\n", name, keys);
    snprintf(name, sizeof name, "job-%d.yaml", count);
    write_file(name, job);
    return process_start("run", ARGS(built("bin/treadle").text, "run", name), NULL);
}

static void assert_succeeds(struct process *run)
{
    int status = process_wait(run);
    ck_assert_msg(status == 0, "%d: %.1500s", status, process_log(run));
}

static void assert_job_fails(struct process *run, const char *cause)
{
    ck_assert_int_eq(process_wait(run), 1);
    const char *log = process_log(run);
    assert_contains(log, cause);
}

static void assert_file(const char *path, const char *expected)
{
    char *text = read_file(path);
    ck_assert_str_eq(text, expected);
    free(text);
}

/* Waits until a command has written a pid to the file `path`, and returns that pid. */
static pid_t pid_in(const char *path)
{
    struct stat file;
    eventually(stat(path, &file) == 0 && file.st_size > 0);
    char *text = read_file(path);
    pid_t pid = (pid_t)strtol(text, NULL, 10);
    free(text);
    return pid;
}

/* A script that counts its runs, writes its executor's and its child's pids, and never ends. */
#define ENDLESS "echo >>runs; echo $PPID >executor; sleep 600 & echo $! >child; wait"
/* A script that writes its pid to "leader", and ends once the file "open" exists. */
#define GATED "echo $$ >leader; until [ -e open ]; do sleep 0.01; done"

/* ---- Commands ---- */

START_TEST(a_command_inherits_no_limit_descriptor_or_ignored_signal)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = 500;
    setrlimit(RLIMIT_NOFILE, &files);
    start_cluster(1, NULL);
    assert_succeeds(start_job("ulimit -n; readlink /proc/self/fd/0; echo $(ls /proc/self/fd)\n"
                              "(sh -c 'kill -PIPE $$'; echo $?; sh -c 'kill -TERM $$'; echo $?\n"
                              " sh -c 'kill -HUP $$'; echo $?) 2>/dev/null\n"
                              "echo $TREADLE_WORKER $TREADLE_ATTEMPT",
                              "stdout: out"));
    assert_file("out", "500\n/dev/null\n0 1 2 3\n141\n143\n129\nw0 1\n");
}
END_TEST

START_TEST(commands_and_functions_do_not_compete_for_executors)
{
    start_cluster(1, ARGS("--max-executors", "1"));
    struct gate gate = gate_submit(TREADLE_TASK(.share = 0.25));
    gate_await_running(&gate);
    assert_succeeds(start_job("touch $i; until [ -e 1 -a -e 2 -a -e 3 ]; do sleep 0.01; done",
                              "share: 0.25\n  for_each: {i: [1, 2, 3]}"));
    gate_open(&gate);
    assert_ok(outcome_of(gate.future));
}
END_TEST

START_TEST(an_overdue_command_is_ended)
{
    start_cluster(1, NULL);
    assert_job_fails(start_job(ENDLESS, "timeout: 1s"), "it ran past its time limit of 1 s");
    ck_assert(has_ended(pid_in("child")));
}
END_TEST

START_TEST(a_cancelled_command_is_ended)
{
    start_cluster(1, NULL);
    struct process *run = start_job("trap '' TERM; " ENDLESS, "");
    pid_t child = pid_in("child");
    ck_assert_int_ne(process_stop(run, SIGINT), 0);
    assert_succeeds(start_job(":", ""));
    ck_assert(has_ended(child));
}
END_TEST

START_TEST(a_command_ends_with_its_worker)
{
    start_scheduler(ARGS("--worker-grace", "10ms"));
    start_worker(0, NULL);
    connect_client(1);
    struct process *run = start_job(ENDLESS, "");
    pid_t child = pid_in("child");
    ck_assert_int_eq(process_stop(workers[0], SIGINT), 0);
    ck_assert(has_ended(child));

    unlink("child");
    start_worker(1, NULL);
    child = pid_in("child");
    process_stop(workers[1], SIGKILL);
    eventually(has_ended(child) && has_ended(pid_in("executor")));
    process_stop(run, SIGINT);
}
END_TEST

START_TEST(a_command_whose_executor_is_killed_ends_and_is_not_run_again)
{
    start_cluster(1, NULL);
    struct process *run = start_job(ENDLESS, "");
    pid_t child = pid_in("child");
    kill(pid_in("executor"), SIGKILL);
    assert_job_fails(run, "its executor was killed by SIGKILL");
    eventually(has_ended(child));
    assert_file("runs", "\n");
}
END_TEST

/* ---- Draining ---- */

static bool is_in_state(const char *worker, const char *state)
{
    return strcmp(worker_now(worker)->state, state) == 0;
}

/* Starts a GATED job, and sends its worker SIGTERM. Returns the job's `treadle run`. */
static struct process *start_draining(const char *const *flags)
{
    start_cluster(1, flags);
    struct process *run = start_job(GATED, "");
    pid_in("leader");
    kill(workers[0]->pid, SIGTERM);
    await_log(workers[0], "draining");
    return run;
}

START_TEST(under_slurm_sigterm_lets_a_command_finish)
{
    setenv("SLURM_JOB_ID", "1", true);
    struct process *run = start_draining(NULL);
    eventually(is_in_state("w0", "draining"));
    write_file("open", "");
    assert_succeeds(run);
    ck_assert_int_eq(process_wait(workers[0]), 0);
    ck_assert(!strstr(process_log(workers[0]), "is up"));
}
END_TEST

static void assert_has_given_up(struct process *run)
{
    ck_assert_int_eq(process_wait(workers[0]), 0);
    ck_assert(has_ended(pid_in("leader")));
    process_stop(run, SIGKILL);
}

START_TEST(draining_ends_when_its_time_is_up)
{
    assert_has_given_up(start_draining(ARGS("--drain-timeout", "200ms")));
    process_stop(scheduler, SIGTERM);
}
END_TEST

START_TEST(draining_ends_on_a_second_signal_unless_it_comes_at_once)
{
    uint64_t start = uv_hrtime();
    struct process *run = start_draining(ARGS("--drain-timeout", "never"));
    eventually(kill(workers[0]->pid, SIGTERM) == 0 && has_ended(workers[0]->pid));
    ck_assert_uint_ge(uv_hrtime() - start, SECOND);
    assert_has_given_up(run);
    process_stop(scheduler, SIGTERM);
}
END_TEST

START_TEST(draining_ends_with_the_scheduler)
{
    struct process *run = start_draining(ARGS("--drain-timeout", "never"));
    process_stop(scheduler, SIGKILL);
    assert_has_given_up(run);
}
END_TEST

START_TEST(sigint_does_not_drain)
{
    start_cluster(1, ARGS("--drain-timeout", "never"));
    gate_start("w0");
    ck_assert_int_eq(process_stop(workers[0], SIGINT), 0);
}
END_TEST

/* ---- A GPU ---- */

/*
 * Describes a GPU of which another program, played by this process, holds `foreign_mib`. Workers
 * notice one another by their GPU's UUID, so it must differ from those of tests that run meanwhile.
 */
static void set_machine(const char *extra_line, int foreign_mib)
{
    char text[128];
    snprintf(text, sizeof text, "gpu 16384 Pretend\nserial %d\n%s\nprocess %d %d\n", getpid(),
             extra_line, getpid(), foreign_mib);
    write_file("machine.new", text);
    ck_assert_int_eq(rename("machine.new", "machine"), 0);
}

static void use_stand_in(const char *extra_line, int foreign_mib)
{
    char path[PATH_MAX];
    set_machine(extra_line, foreign_mib);
    setenv("STAND_IN_MACHINE", realpath("machine", path), true);
    setenv("LD_LIBRARY_PATH", built("tests/stand_ins").text, true);
    setenv("TREADLE_DEVICE", "0", true);
    unsetenv("CUDA_VISIBLE_DEVICES");
}

START_TEST(a_command_has_the_gpu_to_itself)
{
    if (strcmp(device_under_test(), "cpu") == 0)
        use_stand_in("", 0);
    start_cluster(1, NULL);
    pid_t executor = (pid_t)whereabouts_on("w0").executor;
    assert_ok(outcome_of(submit("nothing", .memory = MIB)));
    eventually(worker_now("w0")->pool_bytes > 0);

    struct process *run = start_job("echo $CUDA_VISIBLE_DEVICES >gpu; " GATED, "");
    pid_in("leader");
    ck_assert(has_ended(executor));
    const char *log = process_log(workers[0]);
    assert_contains(log, "gave back a slab");
    write_file("open", "");
    assert_succeeds(run);
    char *gpu = read_file("gpu");
    ck_assert_msg(strlen(gpu) == sizeof STAND_IN_GPU(0), "%s is not one UUID", gpu);
    free(gpu);
}
END_TEST

START_TEST(tasks_keep_off_a_gpu_that_others_fill)
{
    use_stand_in("", 9216);
    start_cluster(0, NULL);
    treadle_future *task = submit("nothing", );
    start_worker(0, NULL);
    eventually(cluster_now()->worker_count == 1);
    ck_assert(is_in_state("w0", "paused") && worker_now("w0")->task_count == 0);
    assert_contains(worker_now("w0")->reason, "other programs hold 9 GiB of its GPU's 16 GiB");
    ck_assert(!strstr(process_log(workers[0]), "is an executor"));

    set_machine("", 8000);
    assert_ok(outcome_of(task));
    set_machine("", 9216);
    eventually(is_in_state("w0", "paused"));
    start_worker(1, ARGS("--foreign-limit", "100%"));
    ck_assert_str_eq(whereabouts_on(NULL).worker, "w1");
}
END_TEST

/* A worker checks its GPU before it joins, so the state of a new worker is right at once. */
START_TEST(another_workers_command_is_not_foreign)
{
    use_stand_in("", 0);
    start_cluster(1, NULL);
    struct process *run = start_job("echo process $$ 15000 >>machine; " GATED, "");
    pid_in("leader");
    start_worker(1, NULL);
    eventually(cluster_now()->worker_count == 2);
    ck_assert(is_in_state("w0", "ready") && is_in_state("w1", "ready"));
    write_file("open", "");
    assert_succeeds(run);
}
END_TEST

START_TEST(in_a_container_memory_is_foreign_only_to_a_lone_worker)
{
    use_stand_in("namespace", 15000);
    start_cluster(1, NULL);
    ck_assert(is_in_state("w0", "paused"));
    start_worker(1, NULL);
    eventually(cluster_now()->worker_count == 2);
    ck_assert(is_in_state("w1", "ready"));
    eventually(is_in_state("w0", "ready"));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("commands");
    add_tcp_cluster_tests(suite, TESTS(a_command_inherits_no_limit_descriptor_or_ignored_signal,
                                       commands_and_functions_do_not_compete_for_executors,
                                       an_overdue_command_is_ended, a_cancelled_command_is_ended,
                                       a_command_ends_with_its_worker,
                                       a_command_whose_executor_is_killed_ends_and_is_not_run_again,
                                       under_slurm_sigterm_lets_a_command_finish,
                                       draining_ends_when_its_time_is_up,
                                       draining_ends_on_a_second_signal_unless_it_comes_at_once,
                                       draining_ends_with_the_scheduler, sigint_does_not_drain));
    const TTest *const *on_gpu =
        TESTS(a_command_has_the_gpu_to_itself, tasks_keep_off_a_gpu_that_others_fill,
              another_workers_command_is_not_foreign,
              in_a_container_memory_is_foreign_only_to_a_lone_worker);
#ifdef HAVE_CUDA
    add_tcp_cluster_tests(suite, on_gpu);
#else
    skip_tests("this build has no CUDA", on_gpu);
#endif
    return suite;
}
