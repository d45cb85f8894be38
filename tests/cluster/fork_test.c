/* Tests what happens when a client, or a task in an executor, calls fork(). */
#include "tests/support/cluster.h"

#include <unistd.h>

START_TEST(a_forked_child_is_refused_and_harms_nothing)
{
    start_cluster(1, NULL);
    treadle_future *future = put_on(NULL, MIB, 1), *output;
    treadle_task task = TREADLE_TASK(.fn = plugin_function("nothing"));
    pid_t child = fork();
    if (child == 0) {
        bool is_refused = treadle_submit(client, &task, &output) == TREADLE_INVALID &&
                          treadle_put(client, "", 1, &output) == TREADLE_INVALID &&
                          treadle_wait_all(client, &future, 1, 0) == TREADLE_INVALID &&
                          strstr(treadle_error(), "a forked process");
        treadle_release(client, future);
        treadle_disconnect(client);
        _exit(is_refused ? 0 : 1);
    }
    ck_assert_int_eq(process_wait(&(struct process){.pid = child}), 0);
    assert_pattern(future, MIB, 1);
}
END_TEST

START_TEST(a_tasks_child_publishes_nothing)
{
    start_cluster(1, NULL);
    treadle_future *forker = submit("forks", .retries = 0);
    treadle_future *next = submit("sum", WITH_INPUTS(forker), WITH_ARGS(TREADLE_INT("plus", 5)));
    ck_assert_int_eq(number_of(forker), 1);
    ck_assert_int_eq(number_of(next), 6);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("fork");
    add_tcp_cluster_tests(
        suite, TESTS(a_forked_child_is_refused_and_harms_nothing, a_tasks_child_publishes_nothing));
    return suite;
}
