/* Tests a worker's pool: it grows up to its limit, makes tasks wait for room, and is given back. */
#include "tests/support/cluster.h"

#include <stdlib.h>

/* Submits a task that takes `size` bytes of scratch, which cost nothing while unwritten. */
static treadle_future *use_scratch(size_t size)
{
    return submit("fill", WITH_ARGS(TREADLE_INT("scratch", size)), .worker = "w0");
}

START_TEST(the_pool_grows_by_slabs_up_to_its_limit)
{
    start_cluster(1, ARGS("--memory-limit", "600MiB"));
    ck_assert_uint_eq(worker_now("w0")->memory_limit, 600 * MIB);
    ck_assert_uint_eq(worker_now("w0")->pool_bytes, 0);
    treadle_future *small = put_on("w0", 2000, 1);
    eventually(worker_now("w0")->pool_bytes == 256 * MIB);
    assert_ok(outcome_of(use_scratch(300 * MIB)));
    eventually(worker_now("w0")->pool_bytes == 556 * MIB);

    /* This fits only once both slabs have been traded for one. */
    treadle_release(client, small);
    assert_ok(outcome_of(use_scratch(590 * MIB)));
    eventually(worker_now("w0")->pool_bytes == 590 * MIB);
    assert_fails(outcome_of(use_scratch(601 * MIB)), TREADLE_NO_MEMORY,
                 "it needs 601 MiB of memory, but the worker has a limit of 600 MiB");
}
END_TEST

START_TEST(a_task_waits_for_room)
{
    start_cluster(1, ARGS(NO_SPILLING, "--memory-limit", "8MiB", "--memory-timeout", "never"));
    treadle_future *first = put_on("w0", 6 * MIB, 1);
    treadle_future *second = fill_on("w0", 6 * MIB, 2);
    treadle_future *dependent =
        submit("verify", WITH_INPUTS(second), WITH_ARGS(TREADLE_INT("seed", 2)));
    assert_fails(treadle_wait_all(client, &second, 1, 50), TREADLE_TIMEOUT, "has not finished");
    assert_pattern(first, 6 * MIB, 1);
    treadle_release(client, first);
    ck_assert_int_eq(number_of(dependent), 6 * MIB);
}
END_TEST

START_TEST(a_full_pool_refuses_in_the_end_and_loses_nothing)
{
    start_cluster(2, ARGS(NO_SPILLING, "--memory-limit", "8MiB", "--memory-timeout", "20ms"));
    treadle_future *here = put_on("w0", 6 * MIB, 1);
    treadle_future *there = put_on("w1", 6 * MIB, 2);
    const char *why =
        "no room for 6 MiB: the worker's memory limit is 8 MiB, and buffers hold 6 MiB";

    static char data[6 * MIB];
    treadle_future *refused;
    assert_fails(treadle_put(client, data, sizeof data, &refused), TREADLE_NO_MEMORY, why);
    assert_fails(outcome_of(fill_on("w0", 6 * MIB, 3)), TREADLE_NO_MEMORY, why);
    assert_fails(outcome_of(submit("nothing", WITH_INPUTS(there), .worker = "w0")),
                 TREADLE_NO_MEMORY, why);
    assert_pattern(here, 6 * MIB, 1);
    assert_pattern(there, 6 * MIB, 2);
}
END_TEST

START_TEST(a_task_that_frees_memory_gets_past_one_that_waits_for_it)
{
    start_cluster(1, ARGS(NO_SPILLING, "--memory-limit", "8MiB", "--memory-timeout", "never"));
    treadle_future *first = put_on("w0", 6 * MIB, 1);
    treadle_future *second = fill_on("w0", 6 * MIB, 2);
    await_explanation(second, "waits for memory on worker w0");
    treadle_future *reader =
        submit("verify", WITH_INPUTS(first), WITH_ARGS(TREADLE_INT("seed", 1)));
    treadle_release(client, first);
    ck_assert_int_eq(number_of(reader), 6 * MIB);
    assert_pattern(second, 6 * MIB, 2);
}
END_TEST

/*
 * A small input draws the task to the full worker. Only in the second round does the task declare
 * how much memory it needs.
 */
START_TEST(a_task_leaves_a_full_worker_for_an_empty_one)
{
    start_cluster(2, ARGS(NO_SPILLING, "--memory-limit", "8MiB"));
    put_on("w0", 5 * MIB, 1);
    for (size_t declared = 0; declared <= 6 * MIB; declared += 6 * MIB) {
        treadle_future *small_input = put_on("w0", 2000, 2);
        treadle_future *made = submit("fill", WITH_INPUTS(small_input),
                                      WITH_ARGS(TREADLE_INT("size", 5 * MIB)), .memory = declared);
        assert_pattern(made, 5 * MIB, 0);
        await_explanation(made, "it is ready: 5 MiB on worker w1");
        treadle_release(client, made);
    }
}
END_TEST

START_TEST(far_more_than_the_pool_streams_through_it)
{
    static treadle_future *verdicts[300];
    start_cluster(2, ARGS(NO_SPILLING, "--memory-limit", "16MiB"));
    for (size_t i = 0; i < COUNT_OF(verdicts); i++) {
        treadle_future *buffer = fill_on(i % 2 ? "w0" : NULL, MIB + i, i);
        verdicts[i] = submit("verify", WITH_INPUTS(buffer), WITH_ARGS(TREADLE_INT("seed", i)));
        treadle_release(client, buffer);
    }
    assert_ok(treadle_wait_all(client, verdicts, COUNT_OF(verdicts), TEST_TIMEOUT_MS));
}
END_TEST

START_TEST(empty_slabs_are_given_back)
{
    start_cluster(2, ARGS("--idle-timeout", "20ms"));
    for (uint64_t round = 0; round < 3; round++) {
        treadle_future *buffer = fill_on("w0", 5 * MIB, round);
        assert_pattern_on("w1", buffer, 5 * MIB, round);
        assert_pattern(buffer, 5 * MIB, round);
        treadle_release(client, buffer);
        eventually(worker_now("w0")->pool_bytes + worker_now("w1")->pool_bytes == 0);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("memory");
    add_cluster_tests(suite,
                      TESTS(the_pool_grows_by_slabs_up_to_its_limit, a_task_waits_for_room,
                            a_task_that_frees_memory_gets_past_one_that_waits_for_it,
                            a_task_leaves_a_full_worker_for_an_empty_one,
                            a_full_pool_refuses_in_the_end_and_loses_nothing,
                            far_more_than_the_pool_streams_through_it, empty_slabs_are_given_back));
    return suite;
}
