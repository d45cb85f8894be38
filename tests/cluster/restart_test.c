/* Tests a scheduler that is killed and started again. */
#include "tests/support/cluster.h"
#include "tests/support/shell.h"

#include <stdlib.h>
#include <unistd.h>

#define SIZE (3 * MIB)

/*
 * Starts a cluster that waits a long time for any peer to return, even a client that has just left.
 * So if a client leaves, the test must wait for the journal before it kills the scheduler.
 */
static void start_patient_cluster(size_t worker_count)
{
    setenv("TREADLE_WORKER_GRACE", "1m", true);
    setenv("TREADLE_RECONNECT_TIMEOUT", "1m", true);
    start_cluster(worker_count, NULL);
}

static void restart_scheduler(void)
{
    process_stop(scheduler, SIGKILL);
    start_scheduler(NULL);
}

/* ---- Clients ---- */

START_TEST(workers_rejoin_with_their_data_and_running_tasks)
{
    start_patient_cluster(2);
    treadle_future *result = irreplaceable_on("w0", SIZE, 1);
    treadle_future *upload = put_on("w1", SIZE, 2);
    treadle_future *small = put_on(NULL, 100, 3);
    treadle_future *failed = submit("go_wrong", );
    ck_assert_int_eq(outcome_of(failed), TREADLE_FAILED);
    struct whereabouts before = whereabouts_on("w0");
    struct gate gate = gate_start("w0");
    treadle_future *follower =
        submit("sum", WITH_INPUTS(gate.future), WITH_ARGS(TREADLE_INT("plus", 8)), .worker = "w1");

    process_stop(scheduler, SIGKILL);
    treadle_future *meanwhile = submit("sum", WITH_INPUTS(follower, follower));
    start_scheduler(NULL);
    assert_pattern_on("w1", result, SIZE, 1);
    assert_pattern(upload, SIZE, 2);
    assert_pattern_on("w1", small, 100, 3);
    assert_fails(outcome_of(submit("sum", WITH_INPUTS(failed))), TREADLE_FAILED, "on purpose");

    gate_open(&gate); /* the gate opens only once, so a second run would never end */
    ck_assert_int_eq(number_of(meanwhile), 16);
    struct whereabouts after = whereabouts_on("w0");
    ck_assert_int_eq(after.executor, before.executor);
    ck_assert_int_eq(after.calls, before.calls + 1);
}
END_TEST

START_TEST(what_ends_while_the_scheduler_is_down_counts)
{
    start_patient_cluster(1);
    struct gate first = gate_start("w0");
    struct gate second = gate_submit(TREADLE_TASK(WITH_INPUTS(first.future)));
    eventually(worker_now("w0")->task_count == 2);

    process_stop(scheduler, SIGKILL);
    gate_open(&first);
    gate_await_running(&second);
    start_scheduler(NULL);
    assert_ok(outcome_of(first.future));
    gate_open(&second);
    assert_ok(outcome_of(second.future));
}
END_TEST

START_TEST(no_task_runs_twice_however_often_the_scheduler_is_killed)
{
    static treadle_future *calls[20000];
    start_patient_cluster(1);
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        calls[i] = submit("whereabouts", );
        if (i % 5000 == 4999) {
            assert_ok(outcome_of(calls[i - 4000]));
            restart_scheduler();
        }
    }
    assert_ok(treadle_wait_all(client, calls, COUNT_OF(calls), TEST_TIMEOUT_MS));
    ck_assert_int_eq(whereabouts_on("w0").calls, COUNT_OF(calls) + 1);
}
END_TEST

START_TEST(a_name_outlives_its_client_and_the_scheduler)
{
    start_patient_cluster(1);
    assert_ok(treadle_publish(client, put_on("w0", SIZE, 1), "weights", TEST_TIMEOUT_MS));
    restart_scheduler();
    treadle_future *weights;
    assert_ok(treadle_lookup(client, "weights", &weights, TEST_TIMEOUT_MS));
    treadle_disconnect(client);
    connect_client(1);
    assert_ok(treadle_lookup(client, "weights", &weights, TEST_TIMEOUT_MS));
    /* Publishing waits until the journal has all that came before. */
    assert_ok(treadle_publish(client, weights, "weights", TEST_TIMEOUT_MS));
    restart_scheduler();

    assert_ok(treadle_lookup(client, "weights", &weights, TEST_TIMEOUT_MS));
    assert_pattern(weights, SIZE, 1);
    assert_ok(treadle_unpublish(client, "weights", TEST_TIMEOUT_MS));
}
END_TEST

START_TEST(what_dies_with_the_scheduler_is_made_again)
{
    start_patient_cluster(1);
    treadle_future *result = inverse_on("w0", inverse_on("w0", fill_on("w0", SIZE, 1)));
    treadle_future *upload = put_on("w0", SIZE, 2);
    assert_ok(treadle_publish(client, result, "result", TEST_TIMEOUT_MS));

    process_stop(scheduler, SIGKILL);
    process_stop(workers[0], SIGKILL);
    start_worker(0, NULL);
    start_scheduler(NULL);
    assert_pattern_on("w0", result, SIZE, 1);
    assert_fails(outcome_of(submit("nothing", WITH_INPUTS(upload))), TREADLE_LOST,
                 "no worker had the data after the scheduler restarted");
    assert_ok(treadle_unpublish(client, "result", TEST_TIMEOUT_MS));
}
END_TEST

START_TEST(a_client_gives_up_on_a_scheduler_that_stays_away)
{
    setenv("TREADLE_RECONNECT_TIMEOUT", "100ms", true);
    start_cluster(0, NULL);
    treadle_future *waiting = submit("nothing", );
    process_stop(scheduler, SIGKILL);
    assert_fails(outcome_of(waiting), TREADLE_UNREACHABLE, "scheduler");
}
END_TEST

/* ---- Jobs ---- */

#define TWO_STAGES                                                                 \
    "tasks:\n"                                                                     \
    "- {name: first, run: 'echo $i >>runs; echo early $i', for_each: {i: 1..3}}\n" \
    "- name: second\n"                                                             \
    "  after: [first]\n"                                                           \
    "  run: echo before; echo 4 >>runs; until [ -e open ]; do sleep 0.01; done; echo after\n"

START_TEST(a_job_is_safe_once_it_has_an_id)
{
    start_cluster(0, NULL);
    write_file("job.yaml", TWO_STAGES);
    ck_assert_str_eq(expect(0, "treadle submit job.yaml 2>/dev/null"), "1\n");
    restart_scheduler();
    start_worker(0, NULL);
    expect(0, "touch open; treadle wait 1");
    ck_assert_str_eq(expect(0, "sort runs"), "1\n2\n3\n4\n");
    ck_assert_str_eq(expect(0, "treadle submit -- true 2>/dev/null"), "2\n");
}
END_TEST

START_TEST(commands_and_those_who_watch_them_carry_on)
{
    start_patient_cluster(2);
    write_file("job.yaml", TWO_STAGES);
    struct process *run = start_script("exec treadle run job.yaml");
    eventually(access("runs", F_OK) == 0);
    struct process *logs = start_script("exec treadle logs --follow 1");
    await_log(logs, "before");

    restart_scheduler();
    expect(0, "touch open");
    ck_assert_int_eq(process_wait(run), 0);
    assert_contains(process_log(run), "4 succeeded");
    ck_assert_int_eq(process_wait(logs), 0);
    assert_contains(process_log(logs), "after");
    ck_assert_str_eq(expect(0, "sort runs"), "1\n2\n3\n4\n");
    ck_assert_str_eq(expect(0, "treadle logs 1 | grep -c -e early -e before -e after"), "5\n");
}
END_TEST

START_TEST(a_cancelled_job_stays_cancelled)
{
    start_cluster(0, NULL);
    expect(0, "treadle submit -- touch ran && treadle cancel 1");
    restart_scheduler();
    start_worker(0, NULL);
    expect(0, "treadle run -- true && [ ! -e ran ]");
    expect_text(0, "treadle explain 1", "cancelled");
}
END_TEST

START_TEST(a_worker_that_has_only_just_got_work_rejoins)
{
    start_patient_cluster(0);
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        const char *name = start_worker(i, NULL)->name;
        struct whereabouts before = whereabouts_on(name);
        restart_scheduler();
        ck_assert_int_eq(whereabouts_on(name).executor, before.executor);
    }
}
END_TEST

START_TEST(whoever_left_just_before_a_stop_is_not_waited_for)
{
    start_cluster(0, NULL);
    process_freeze(scheduler); /* so that the goodbye and the signal are read in one turn */
    treadle_disconnect(client);
    client = NULL;
    ck_assert_int_eq(kill(scheduler->pid, SIGTERM), 0);
    ck_assert_int_eq(process_stop(scheduler, SIGCONT), 0);
    start_scheduler(NULL);
    ck_assert_ptr_null(strstr(process_log(scheduler), "to come back"));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("restart");
    add_cluster_tests(suite, TESTS(workers_rejoin_with_their_data_and_running_tasks,
                                   what_ends_while_the_scheduler_is_down_counts,
                                   no_task_runs_twice_however_often_the_scheduler_is_killed,
                                   a_name_outlives_its_client_and_the_scheduler,
                                   what_dies_with_the_scheduler_is_made_again));
    add_tcp_cluster_tests(
        suite, TESTS(a_client_gives_up_on_a_scheduler_that_stays_away,
                     a_job_is_safe_once_it_has_an_id, commands_and_those_who_watch_them_carry_on,
                     a_cancelled_job_stays_cancelled, a_worker_that_has_only_just_got_work_rejoins,
                     whoever_left_just_before_a_stop_is_not_waited_for));
    return suite;
}
