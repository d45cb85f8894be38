/* Tests actors, generators and nested tasks from C, and what the shell shows of them. */
#include "tests/support/cluster.h"
#include "tests/support/shell.h"

#include <signal.h>
#include <stdlib.h>

/* Starts an actor whose state is the number `first`. The rest are fields of its constructor. */
#define start_total(first, ...)                                   \
    start_actor(TREADLE_TASK(.fn = plugin_function("accumulate"), \
                             WITH_ARGS(TREADLE_INT("plus", first)), __VA_ARGS__))

static treadle_future *start_actor(treadle_task constructor)
{
    treadle_future *handle;
    assert_ok(treadle_start_actor(client, &constructor, &TREADLE_ACTOR(.name = "total"), &handle));
    return handle;
}

/* Appends a digit to the actor's number, so that the number shows the order of the calls. */
static treadle_future *append(treadle_future *actor, int64_t digit)
{
    return submit("accumulate", WITH_ARGS(TREADLE_INT("times", 10), TREADLE_INT("plus", digit)),
                  .actor = actor);
}

/* ---- Actors ---- */

START_TEST(calls_keep_their_order_past_one_that_waits_and_one_that_fails)
{
    start_cluster(2, NULL);
    treadle_future *actor = start_total(1, .worker = "w0");
    struct gate gate = gate_start("w1");
    submit("accumulate", WITH_INPUTS(gate.future), WITH_ARGS(TREADLE_INT("times", 2)),
           .actor = actor);
    treadle_future *failed = submit("go_wrong", .actor = actor);
    treadle_future *last = append(actor, 3);
    await_explanation(last, "behind an earlier call to the actor total");

    gate_open(&gate);
    assert_fails(outcome_of(failed), TREADLE_FAILED, "on purpose");
    ck_assert_int_eq(number_of(last), 23);
}
END_TEST

START_TEST(a_crash_fails_one_call_and_the_others_go_to_the_new_instance)
{
    start_cluster(1, NULL);
    treadle_future *actor = start_total(1, .retries = 1);
    treadle_future *before = append(actor, 2);
    treadle_future *crash =
        submit("go_wrong", WITH_ARGS(TREADLE_STRING("how", "exit")), .actor = actor);
    append(actor, 3);
    ck_assert_int_eq(number_of(append(actor, 4)), 134);
    ck_assert_int_eq(number_of(before), 12);
    assert_fails(outcome_of(crash), TREADLE_FAILED, "status 3");

    submit("go_wrong", WITH_ARGS(TREADLE_STRING("how", "exit")), .actor = actor);
    assert_fails(outcome_of(append(actor, 5)), TREADLE_FAILED, "the actor has died");
    expect_text(0, "treadle status", "dead: the actor has died");
}
END_TEST

START_TEST(an_actor_and_its_calls_outlive_the_scheduler)
{
    setenv("TREADLE_WORKER_GRACE", "1m", true);
    start_cluster(2, NULL);
    treadle_future *actor = start_total(1, );
    assert_ok(treadle_publish(client, actor, "total", TEST_TIMEOUT_MS));
    treadle_future *data =
        submit("fill", WITH_ARGS(TREADLE_INT("size", MIB), TREADLE_INT("seed", 5)), .actor = actor);
    struct gate gate = gate_submit(TREADLE_TASK(.actor = actor));
    append(actor, 2);
    gate_await_running(&gate);

    for (int64_t digit = 3; digit <= 4; digit++) {
        process_stop(scheduler, SIGKILL);
        append(actor, digit);
        start_scheduler(NULL);
        await_explanation(gate.future, "on worker");
    }
    gate_open(&gate); /* it opens only once, so a second run would never end */
    treadle_future *found;
    assert_ok(treadle_lookup(client, "total", &found, TEST_TIMEOUT_MS));
    ck_assert_int_eq(number_of(append(found, 5)), 12345);
    assert_pattern(data, MIB, 5);
    assert_ok(treadle_unpublish(client, "total", TEST_TIMEOUT_MS));
}
END_TEST

START_TEST(status_lists_an_actor_and_drain_says_what_becomes_of_it)
{
    start_cluster(1, NULL);
    treadle_future *actor = start_total(1, .retries = 1);
    ck_assert_int_eq(number_of(append(actor, 2)), 12);
    ck_assert_uint_eq(cluster_now()->task_count, 0);
    expect(0, "treadle status | grep -E '^total +- +w0 +0 +1 +idle$'");
    expect_text(0, "treadle status --json", "\"restarts_left\": 1");

    start_worker(1, NULL);
    expect_text(0, "treadle drain w0", "total will be restarted on another worker");
    ck_assert_int_eq(process_wait(workers[0]), 0);
    ck_assert_int_eq(number_of(append(actor, 3)), 13);
    ck_assert_str_eq(cluster_now()->actors[0]->worker, "w1");
}
END_TEST

/* ---- Generators ---- */

START_TEST(a_generator_gives_each_item_once_and_then_ends)
{
    start_cluster(1, NULL);
    treadle_generator *generator;
    treadle_task constructor =
        TREADLE_TASK(.fn = plugin_function("accumulate"), WITH_ARGS(TREADLE_INT("plus", 20)));
    assert_ok(treadle_generate(client, &constructor, plugin_function("count_down"), 3, &generator));

    treadle_future *item;
    for (int64_t expected = 20; expected > 0; expected--) {
        assert_ok(treadle_next_item(generator, TEST_TIMEOUT_MS, &item));
        ck_assert_int_eq(number_of(item), expected);
    }
    ck_assert_int_eq(treadle_next_item(generator, TEST_TIMEOUT_MS, &item), TREADLE_END);
    ck_assert_ptr_null(item);
    treadle_generator_free(generator);
    eventually(cluster_now()->actor_count == 0);
}
END_TEST

/* ---- Nested tasks ---- */

static treadle_function *nesting_function(const char *name)
{
    struct path library = built("lib");
    treadle_function *function;
    assert_ok(treadle_load_with(client, built("tests/nesting_plugin.so").text, name,
                                &TREADLE_LOAD(.library_path = library.text), &function));
    return function;
}

START_TEST(a_recursion_runs_on_one_worker)
{
    start_cluster(1, NULL);
    struct path plugin = built("tests/nesting_plugin.so"), library = built("lib");
    treadle_future *result = submit_task(
        TREADLE_TASK(.fn = nesting_function("fibonacci"),
                     WITH_ARGS(TREADLE_INT("n", 7), TREADLE_STRING("plugin", plugin.text),
                               TREADLE_STRING("library_path", library.text))));
    ck_assert_int_eq(number_of(result), 13);
}
END_TEST

START_TEST(a_task_calls_the_actor_whose_handle_is_its_input)
{
    start_cluster(1, NULL);
    struct path plugin = built("tests/plugin.so");
    treadle_future *actor = start_total(41, );
    treadle_future *result =
        submit_task(TREADLE_TASK(.fn = nesting_function("add_one"), WITH_INPUTS(actor),
                                 WITH_ARGS(TREADLE_STRING("actors_plugin", plugin.text))));
    treadle_release(client, actor);
    ck_assert_int_eq(number_of(result), 42);
    eventually(cluster_now()->actor_count == 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("actors");
    add_cluster_tests(suite, TESTS(an_actor_and_its_calls_outlive_the_scheduler));
    add_tcp_cluster_tests(
        suite, TESTS(calls_keep_their_order_past_one_that_waits_and_one_that_fails,
                     a_crash_fails_one_call_and_the_others_go_to_the_new_instance,
                     status_lists_an_actor_and_drain_says_what_becomes_of_it,
                     a_generator_gives_each_item_once_and_then_ends, a_recursion_runs_on_one_worker,
                     a_task_calls_the_actor_whose_handle_is_its_input));
    return suite;
}
