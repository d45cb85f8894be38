/* Tests tasks whose results nobody wants any more, and tasks that no worker can run. */
#include "tests/support/cluster.h"

#include <stdlib.h>

/* ---- cancel_if_unwanted ---- */

/*
 * Submits a running gate and a long chain behind it. Returns the only future left, the last task's.
 */
static treadle_future *submit_chain(void)
{
    struct gate gate = gate_submit(TREADLE_TASK(.cancel_if_unwanted = 1));
    gate_await_running(&gate);
    treadle_future *last = gate.future;
    for (int i = 0; i < 10000; i++) {
        treadle_future *input = last;
        last = submit("sum", WITH_INPUTS(input), .cancel_if_unwanted = 1);
        treadle_release(client, input);
    }
    return last;
}

static void assert_all_has_stopped(void)
{
    eventually(cluster_now()->task_count == 0 && worker_now("w0")->task_count == 0);
}

START_TEST(cancelling_the_last_task_stops_its_graph)
{
    start_cluster(1, NULL);
    assert_ok(treadle_cancel(client, submit_chain()));
    assert_all_has_stopped();
}
END_TEST

START_TEST(a_failure_stops_the_rest_of_its_graph)
{
    start_cluster(2, NULL);
    treadle_future *chain = submit_chain();
    treadle_future *last = submit("sum", WITH_INPUTS(chain, submit("go_wrong", )));
    treadle_release(client, chain);
    ck_assert_int_eq(outcome_of(last), TREADLE_FAILED);
    eventually(cluster_now()->task_count == 0);
}
END_TEST

START_TEST(a_graph_stops_on_its_release_even_after_a_restart)
{
    setenv("TREADLE_RECONNECT_TIMEOUT", "1m", true);
    start_cluster(1, NULL);
    treadle_future *last = submit_chain();
    process_stop(scheduler, SIGKILL);
    start_scheduler(NULL);
    eventually(cluster_now()->worker_count == 1 && cluster_now()->task_count == 10001);
    treadle_release(client, last);
    assert_all_has_stopped();
}
END_TEST

START_TEST(a_task_goes_on_while_any_output_is_wanted)
{
    start_cluster(0, NULL);
    treadle_future *outputs[3];
    treadle_task task =
        TREADLE_TASK(.fn = plugin_function("nothing"), .output_count = 3, .cancel_if_unwanted = 1);
    assert_ok(treadle_submit(client, &task, outputs));
    treadle_release(client, outputs[0]);
    treadle_release(client, outputs[2]);
    start_worker(0, NULL);
    assert_ok(outcome_of(outputs[1]));
}
END_TEST

/* ---- Notices ---- */

static const char *next_notice(void)
{
    static char text[1024];
    assert_ok(treadle_next_notice(client, text, sizeof text, TEST_TIMEOUT_MS));
    return text;
}

START_TEST(what_no_worker_has_is_said_once_and_ends_a_time_out)
{
    char text[1024];
    start_cluster(1, NULL);
    treadle_resource licence = {"licence", 1};
    treadle_future *waiting = NULL;
    for (int i = 0; i < 10; i++)
        waiting = submit("nothing", .resources = &licence, .resource_count = 1, .share = i / 10.0);
    assert_contains(next_notice(), "1 of the resource 'licence', which no worker offers");
    assert_fails(treadle_wait_all(client, &waiting, 1, 0), TREADLE_TIMEOUT, "'licence'");
    ck_assert_int_eq(treadle_next_notice(client, text, sizeof text, 0), TREADLE_TIMEOUT);

    start_worker(1, (const char *[]){"--resources", "licence=1", NULL});
    assert_ok(outcome_of(waiting));
    struct gate gate = gate_start(NULL);
    ck_assert_int_eq(treadle_wait_all(client, &gate.future, 1, 0), TREADLE_TIMEOUT);
    ck_assert_ptr_null(strstr(treadle_error(), "licence"));
}
END_TEST

START_TEST(a_wait_for_notices_ends_with_the_session)
{
    char text[1024];
    setenv("TREADLE_RECONNECT_TIMEOUT", "100ms", true);
    start_cluster(0, NULL);
    process_stop(scheduler, SIGKILL);
    assert_fails(treadle_next_notice(client, text, sizeof text, TREADLE_FOREVER),
                 TREADLE_UNREACHABLE, "scheduler");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("unwanted");
    add_tcp_cluster_tests(suite, TESTS(cancelling_the_last_task_stops_its_graph,
                                       a_failure_stops_the_rest_of_its_graph,
                                       a_graph_stops_on_its_release_even_after_a_restart,
                                       a_task_goes_on_while_any_output_is_wanted,
                                       what_no_worker_has_is_said_once_and_ends_a_time_out,
                                       a_wait_for_notices_ends_with_the_session));
    return suite;
}
