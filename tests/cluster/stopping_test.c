/* Tests tasks that crash, are cancelled or run too long. On a GPU, they do so inside a kernel. */
#include "tests/support/cluster.h"

#include <stdio.h>
#include <unistd.h>

#define SMALL_POOL "--memory-limit", "64MiB", NO_SPILLING

/* Submits a task that holds most of a small pool, creates the file "running", and never ends. */
static treadle_future *submit_endless(treadle_task task)
{
    char folder[PATH_MAX], path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/running", getcwd(folder, sizeof folder));
    task.fn = plugin_function("endless");
    task.args = (treadle_arg[]){TREADLE_STRING("path", path), TREADLE_INT("scratch", 40 * MIB)};
    task.arg_count = 2;
    return submit_task(task);
}

static void assert_memory_has_returned(void)
{
    assert_ok(outcome_of(submit("nothing", .memory = 60 * MIB, .worker = "w0")));
}

START_TEST(a_cancelled_task_stops_and_its_memory_returns)
{
    start_cluster(1, ARGS(SMALL_POOL));
    treadle_future *kept = put_on("w0", MIB, 1);
    pid_t executor = (pid_t)whereabouts_on("w0").executor;
    treadle_future *endless = submit_endless(TREADLE_TASK());
    eventually(access("running", F_OK) == 0);
    assert_ok(treadle_cancel(client, endless));
    eventually(has_ended(executor));
    assert_pattern(kept, MIB, 1);
    treadle_release(client, kept);
    assert_memory_has_returned();
}
END_TEST

START_TEST(an_overdue_task_stops_and_its_memory_returns)
{
    start_cluster(1, ARGS(SMALL_POOL));
    pid_t executor = (pid_t)whereabouts_on("w0").executor;
    treadle_future *endless = submit_endless(TREADLE_TASK(.time_limit_ms = 1000));
    treadle_future *next = submit("sum", WITH_ARGS(TREADLE_INT("plus", 5)), .worker = "w0");
    assert_fails(outcome_of(endless), TREADLE_FAILED, "it ran past its time limit of 1 s");
    ck_assert_int_eq(access("running", F_OK), 0);
    ck_assert(has_ended(executor));
    ck_assert_int_eq(number_of(next), 5);
    assert_memory_has_returned();
}
END_TEST

START_TEST(an_overdue_task_disturbs_no_neighbour)
{
    start_cluster(1, NULL);
    pid_t executor = (pid_t)whereabouts_on("w0").executor;
    struct gate neighbour = gate_submit(TREADLE_TASK(.share = 0.5));
    gate_await_running(&neighbour);
    assert_fails(outcome_of(submit_endless(TREADLE_TASK(.share = 0.5, .time_limit_ms = 300))),
                 TREADLE_FAILED, "it ran past its time limit of 300 ms");
    gate_open(&neighbour);
    assert_ok(outcome_of(neighbour.future));
    ck_assert(!has_ended(executor));
}
END_TEST

/* On a GPU, the kernel of `before` is still running when that of `guilty` is launched. */
START_TEST(only_the_guilty_task_is_charged_with_a_crash)
{
    bool is_gpu = strcmp(device_under_test(), "cpu") != 0;
    start_cluster(1, NULL);
    treadle_future *kept = put_on("w0", MIB, 1);
    treadle_future *before = submit(
        "fill", WITH_INPUTS(kept),
        WITH_ARGS(TREADLE_INT("size", MIB), TREADLE_INT("seed", 2), TREADLE_INT("delay_ms", 300)),
        .share = 0.5);
    treadle_future *guilty = submit(is_gpu ? "illegal_access" : "go_wrong", WITH_INPUTS(kept),
                                    WITH_ARGS(TREADLE_STRING("how", "segfault")), .share = 0.5);
    treadle_future *after = fill_on("w0", MIB, 3);
    assert_fails(outcome_of(guilty), is_gpu ? TREADLE_DEVICE : TREADLE_FAILED,
                 is_gpu ? "ILLEGAL_ADDRESS" : "SIGSEGV");
    assert_pattern(kept, MIB, 1);
    assert_pattern(before, MIB, 2);
    assert_pattern(after, MIB, 3);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("stopping");
    add_tcp_cluster_tests(suite, TESTS(a_cancelled_task_stops_and_its_memory_returns,
                                       an_overdue_task_stops_and_its_memory_returns,
                                       an_overdue_task_disturbs_no_neighbour,
                                       only_the_guilty_task_is_charged_with_a_crash));
    return suite;
}
