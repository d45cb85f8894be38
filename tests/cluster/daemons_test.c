/* Tests the daemons as processes: starting in any order, reading their settings, and stopping. */
#include "common/config/cluster_file.h"
#include "tests/support/cluster.h"

#include <stdio.h>
#include <stdlib.h>

static void assert_stops_cleanly(int signal_number)
{
    setenv("TREADLE_STATE_DIR", "none", true);
    start_cluster(1, NULL);
    pid_t executor = (pid_t)whereabouts_on("w0").executor;
    pid_t grandchild = (pid_t)number_of(submit("keep_child", ));
    struct gate gate = gate_start("w0");
    ck_assert_int_eq(process_stop(workers[0], signal_number), 0);
    ck_assert(has_ended(executor));
    eventually(has_ended(grandchild));
    await_explanation(gate.future, "waits for a worker named 'w0'");

    treadle_future *pending = gate.future;
    ck_assert_int_eq(process_stop(scheduler, signal_number), 0);
    assert_fails(outcome_of(pending), TREADLE_LOST, "it has shut down");
    assert_fails(treadle_put(client, "", 0, &pending), TREADLE_LOST, "lost the scheduler");

    struct cluster_file file;
    struct error err;
    ck_assert(cluster_file_read("cluster.yaml", &file, &err));
    start_scheduler(ARGS("--listen", file.address)); /* shows that the port is free at once */
}

START_TEST(sigterm_leaves_nothing_behind)
{
    assert_stops_cleanly(SIGTERM);
}
END_TEST

START_TEST(sigint_leaves_nothing_behind)
{
    assert_stops_cleanly(SIGINT);
}
END_TEST

START_TEST(workers_start_first_and_outlast_a_scheduler_with_no_journal)
{
    setenv("TREADLE_STATE_DIR", "none", true);
    start_worker(0, NULL);
    start_cluster(0, NULL);
    treadle_future *old = fill_on(NULL, MIB, 1);
    assert_pattern(old, MIB, 1);
    struct gate gate = gate_start(NULL);

    process_stop(scheduler, SIGKILL);
    start_scheduler(NULL);
    assert_fails(outcome_of(gate.future), TREADLE_LOST, "it has been restarted");
    treadle_disconnect(client);
    connect_client(1);
    assert_pattern(fill_on("w0", MIB, 2), MIB, 2);
}
END_TEST

START_TEST(a_worker_that_is_still_waiting_stops_too)
{
    await_log(start_worker(0, NULL), "there is no cluster file at cluster.yaml; still trying");
    ck_assert_int_eq(process_stop(workers[0], SIGINT), 0);
}
END_TEST

START_TEST(one_yaml_file_configures_everyone)
{
    unsetenv("TREADLE_CLUSTER_FILE");
    write_file("treadle.yaml", "cluster-file: from-yaml\n"
                               "worker: {memory-limit: 64MiB}\n"
                               "client: {transport: tcp}\n");
    setenv("TREADLE_CONFIG", "treadle.yaml", true);
    start_scheduler(NULL);
    start_worker(0, NULL);
    start_worker(1, ARGS("--memory-limit", "32MiB"));
    connect_client(2);
    assert_contains(process_log(scheduler), "the cluster file is from-yaml");
    ck_assert_uint_eq(worker_now("w0")->memory_limit, 64 * MIB);
    ck_assert_uint_eq(worker_now("w1")->memory_limit, 32 * MIB);
    ck_assert_str_eq(link_now("client", "scheduler")->transport, "tcp");
}
END_TEST

static void assert_exits(const char *program, const char *const *flags, int status,
                         const char *message)
{
    struct process *process = process_start("mistake", ARGS(built(program).text), flags);
    ck_assert_int_eq(process_wait(process), status);
    assert_contains(process_log(process), message);
}

START_TEST(a_daemon_that_cannot_start_says_why)
{
    const char *worker = "bin/treadle-worker";
    start_cluster(1, NULL);
    assert_exits("bin/treadle-scheduler", NULL, 1, "cluster.yaml");
    assert_exits("bin/treadle-scheduler",
                 ARGS("--cluster-file", "other", "--listen", worker_now("w0")->address), 1,
                 "address already in use");
    assert_exits(worker, ARGS("--name", "w0"), 1, "there is a worker named 'w0' already");
    assert_exits(worker, ARGS("--device", "99"), 1, "cannot use device '99'");
    assert_exits(worker, ARGS("--memory-limit", "900TB"), 1, "is more than the");
    assert_exits(worker, ARGS("--interface", "absent0"), 1, "no network interface named absent0");
    assert_exits(worker, ARGS("--memory-limit", "lots"), 2, "--memory-limit");
    assert_exits("bin/treadle-executor", NULL, 1, "for treadle-worker to start");
    assert_ok(outcome_of(submit("nothing", .worker = "w0")));
}
END_TEST

/* Returns how many times a process has gone to sleep, or -1 if it is not asleep now. */
static long sleeps_of(pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    char *status = read_file(path);
    const char *field = "\nvoluntary_ctxt_switches:";
    long sleeps = -1;
    if (strstr(status, "\nState:\tS"))
        sleeps = strtol(strstr(status, field) + strlen(field), NULL, 10);
    free(status);
    return sleeps;
}

static bool stays_asleep(pid_t pid)
{
    long before = sleeps_of(pid);
    for (int i = 0; i < 50; i++)
        pause_between_tries();
    return before >= 0 && sleeps_of(pid) == before;
}

START_TEST(spinning_ends_in_sleep)
{
    setenv("TREADLE_SPIN", "2ms", true);
    start_cluster(1, NULL);
    assert_pattern(fill_on("w0", MIB, 1), MIB, 1);
    pid_t executor = (pid_t)whereabouts_on("w0").executor;
    eventually(stays_asleep(scheduler->pid) && stays_asleep(workers[0]->pid) &&
               stays_asleep(executor));
    ck_assert_int_eq(whereabouts_on("w0").calls, 2);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("daemons");
    add_cluster_tests(suite, TESTS(sigterm_leaves_nothing_behind, sigint_leaves_nothing_behind,
                                   workers_start_first_and_outlast_a_scheduler_with_no_journal,
                                   spinning_ends_in_sleep));
    add_mixed_cluster_tests(suite, TESTS(a_worker_that_is_still_waiting_stops_too,
                                         one_yaml_file_configures_everyone,
                                         a_daemon_that_cannot_start_says_why));
    return suite;
}
