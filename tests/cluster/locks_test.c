/* Tests cluster-wide locks. */
#include "tests/support/cluster.h"

#include <pthread.h>
#include <stdlib.h>

static treadle_future *take(treadle_client *taker, const char *name)
{
    treadle_future *held;
    assert_ok(treadle_lock(taker, name, TEST_TIMEOUT_MS, &held));
    return held;
}

static void assert_taken(treadle_client *taker, const char *name, int64_t timeout_ms)
{
    treadle_future *held;
    assert_fails(treadle_lock(taker, name, timeout_ms, &held), TREADLE_TIMEOUT, name);
    ck_assert_ptr_null(held);
}

static treadle_client *another_client(void)
{
    treadle_client *other;
    assert_ok(treadle_connect(NULL, &other));
    return other;
}

START_TEST(a_lock_has_one_holder_and_a_failed_wait_leaves_no_claim)
{
    start_cluster(0, NULL);
    treadle_future *held = take(client, "file");
    take(client, "another file");
    assert_taken(client, "file", 0);
    assert_taken(client, "file", 20);
    treadle_release(client, held);
    assert_ok(treadle_lock(client, "file", 0, &held));
    treadle_release(client, held);
    assert_ok(treadle_lock(client, "file", 1, &held));
}
END_TEST

START_TEST(a_lock_is_freed_when_its_holder_leaves)
{
    start_cluster(0, NULL);
    treadle_client *other = another_client();
    take(other, "file");
    assert_taken(client, "file", 0);
    treadle_disconnect(other);
    take(client, "file");
}
END_TEST

START_TEST(a_lock_is_kept_by_a_scheduler_that_crashes_just_after_the_grant)
{
    setenv("TREADLE_RECONNECT_TIMEOUT", "1m", true);
    start_cluster(0, NULL);
    treadle_client *other = another_client();
    treadle_future *held = take(other, "file");
    process_stop(scheduler, SIGKILL);
    start_scheduler(NULL);
    cluster_now();
    assert_taken(client, "file", 0);
    treadle_release(other, held);
    take(client, "file");
    treadle_disconnect(other);
}
END_TEST

enum {
    ROUNDS = 50
};

static _Atomic int inside, overlaps, rounds;

static void *contend(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        treadle_future *held;
        if (treadle_lock(client, "counter", TEST_TIMEOUT_MS, &held) != TREADLE_OK)
            break;
        int others_inside = inside++;
        overlaps += others_inside;
        sched_yield();
        inside--;
        rounds++;
        treadle_release(client, held);
    }
    return unused;
}

START_TEST(threads_of_one_client_exclude_each_other_across_a_restart)
{
    setenv("TREADLE_RECONNECT_TIMEOUT", "1m", true);
    start_cluster(0, NULL);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, contend, NULL), 0);
    eventually(rounds > 0);
    process_stop(scheduler, SIGKILL);
    start_scheduler(NULL);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    ck_assert_int_eq(rounds, ROUNDS * COUNT_OF(threads));
    ck_assert_int_eq(overlaps, 0);
}
END_TEST

START_TEST(misuse_is_refused)
{
    start_cluster(0, NULL);
    treadle_future *held, *output;
    assert_fails(treadle_lock(client, "", 0, &held), TREADLE_INVALID, "1 to 255 bytes");
    assert_fails(treadle_lock(client, NULL, 0, &held), TREADLE_INVALID, "the name is NULL");
    treadle_task task =
        TREADLE_TASK(.fn = plugin_function("sum"), WITH_INPUTS(take(client, "file")));
    assert_fails(treadle_submit(client, &task, &output), TREADLE_INVALID, "is a lock's");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("locks");
    add_tcp_cluster_tests(
        suite, TESTS(a_lock_has_one_holder_and_a_failed_wait_leaves_no_claim,
                     a_lock_is_freed_when_its_holder_leaves,
                     a_lock_is_kept_by_a_scheduler_that_crashes_just_after_the_grant,
                     threads_of_one_client_exclude_each_other_across_a_restart, misuse_is_refused));
    return suite;
}
