/* Tests graphs of tasks that succeed, and the executors that run them. */
#include "tests/support/cluster.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

START_TEST(a_diamond_spans_two_workers)
{
    start_cluster(2, NULL);
    treadle_future *top[2];
    assert_ok(treadle_submit(client,
                             &TREADLE_TASK(.fn = plugin_function("sum"),
                                           WITH_ARGS(TREADLE_INT("plus", 10)), .output_count = 2),
                             top));
    treadle_future *left = submit("sum", WITH_INPUTS(top[0], top[0]), .worker = "w0");
    treadle_future *right = submit("sum", WITH_INPUTS(top[1]), .worker = "w1");
    ck_assert_int_eq(number_of(submit("sum", WITH_INPUTS(left, right))), 10 + 10 + 11);
    ck_assert_uint_eq(treadle_id(top[1]), treadle_id(top[0]) + 1);
    ck_assert_str_eq(whereabouts_on("w1").worker, "w1");
}
END_TEST

static void assert_text(treadle_future *future, const char *expected)
{
    char text[256];
    assert_ok(treadle_get(client, future, text, sizeof text, TEST_TIMEOUT_MS));
    ck_assert_str_eq(text, expected);
}

START_TEST(arguments_arrive_as_given)
{
    start_cluster(1, NULL);
    assert_text(submit("format_args", ), "7 0.5 none 0:");
    assert_text(
        submit("format_args",
               WITH_ARGS(TREADLE_INT("int", INT64_MIN), TREADLE_FLOAT("float", -2.25),
                         TREADLE_STRING("string", "%s é"), TREADLE_BYTES("bytes", "abc", 2))),
        "-9223372036854775808 -2.25 %s é 2:ab");

    static char large[1000000] = "12345678"; /* several times an executor's ring */
    assert_text(submit("format_args", WITH_ARGS(TREADLE_INT("float", 3),
                                                TREADLE_BYTES("bytes", large, sizeof large))),
                "7 3 none 1000000:12345678");
}
END_TEST

START_TEST(a_bulk_chain_feeds_a_wide_task)
{
    enum {
        COUNT = 30000
    };
    static treadle_task tasks[COUNT];
    static treadle_future *outputs[COUNT];
    start_cluster(2, NULL);
    treadle_arg one = TREADLE_INT("plus", 1);
    for (size_t i = 0; i < COUNT; i++)
        tasks[i] = TREADLE_TASK(.fn = plugin_function("sum"), .inputs = i ? &outputs[i - 1] : NULL,
                                .input_count = i > 0, .args = &one, .arg_count = 1);
    assert_ok(treadle_submit_many(client, tasks, COUNT, outputs));
    treadle_future *total = submit("sum", .inputs = outputs, .input_count = COUNT);
    treadle_release_many(client, outputs, COUNT);
    ck_assert_int_eq(number_of(total), COUNT * (COUNT + 1) / 2);
    ck_assert_uint_eq(cluster_now()->buffer_count, 1);
}
END_TEST

/* Buffers are made, inverted, moved and released at random. Each is the pattern, or its inverse. */
START_TEST(a_random_graph_keeps_every_byte)
{
    static const char *const places[] = {NULL, "w0", "w1", "w2"};
    struct slot {
        treadle_future *buffer;
        uint64_t size, seed;
        bool is_inverted;
    } slots[8] = {0};
    static treadle_future *verdicts[1500];
    size_t verdict_count = 0;
    start_cluster(3, NULL);

    uint64_t random = 2026;
    for (size_t step = 0; step < COUNT_OF(verdicts); step++) {
        struct slot *to = &slots[random_below(&random, COUNT_OF(slots))];
        struct slot next = slots[random_below(&random, COUNT_OF(slots))];
        const char *worker = places[random_below(&random, COUNT_OF(places))];
        if (!next.buffer || random_below(&random, 5) == 0) {
            uint64_t size = random_below(&random, (uint64_t)1 << random_below(&random, 21));
            next = (struct slot){.size = size, .seed = step};
            next.buffer = step % 3 == 0 ? put_on(worker, size, step) : fill_on(worker, size, step);
        } else if (!next.is_inverted && random_below(&random, 2)) {
            verdicts[verdict_count++] =
                submit("verify", WITH_INPUTS(next.buffer),
                       WITH_ARGS(TREADLE_INT("seed", next.seed)), .worker = worker);
            continue;
        } else {
            next.buffer = submit("invert", WITH_INPUTS(next.buffer), .worker = worker);
            next.is_inverted = !next.is_inverted;
        }
        treadle_release(client, to->buffer);
        *to = next;
        if (!to->is_inverted && random_below(&random, 20) == 0)
            assert_pattern(to->buffer, to->size, to->seed);
    }
    ck_assert_uint_gt(verdict_count, 100);
    assert_ok(treadle_wait_all(client, verdicts, verdict_count, TEST_TIMEOUT_MS));
}
END_TEST

START_TEST(waits_time_out_and_cancel_nothing)
{
    start_cluster(2, NULL);
    struct gate gate = gate_start("w0");
    /* The second task goes to the idle worker. */
    treadle_future *both[] = {gate.future, submit("nothing", )};
    size_t index;
    assert_ok(treadle_wait_any(client, both, 2, TREADLE_FOREVER, &index));
    ck_assert_uint_eq(index, 1);

    assert_fails(treadle_wait_all(client, both, 2, 0), TREADLE_TIMEOUT, "has not finished");
    assert_fails(treadle_wait_any(client, both, 1, 5, &index), TREADLE_TIMEOUT, "has finished");
    assert_fails(treadle_get(client, gate.future, NULL, 0, 5), TREADLE_TIMEOUT, "has not finished");
    assert_fails(treadle_describe(client, gate.future, &TREADLE_INFO(), 0), TREADLE_TIMEOUT, "#");
    gate_open(&gate);
    assert_ok(treadle_wait_all(client, both, 2, INT64_MAX));
    assert_ok(treadle_wait_all(client, NULL, 0, 0));
}
END_TEST

START_TEST(a_released_task_still_runs)
{
    start_cluster(1, NULL);
    struct gate gate = gate_start("w0");
    treadle_release(client, submit("whereabouts", .worker = "w0"));
    gate_open(&gate);
    ck_assert_int_eq(whereabouts_on("w0").calls, 2);
}
END_TEST

START_TEST(tasks_wait_for_a_first_worker)
{
    start_cluster(0, NULL);
    treadle_future *early = submit("sum", WITH_ARGS(TREADLE_INT("plus", 4)));
    treadle_cluster *cluster;
    assert_fails(treadle_inspect(client, 1, 0, &cluster), TREADLE_TIMEOUT, "only 0 of 1 workers");
    start_worker(0, NULL);
    assert_pattern(put_on(NULL, MIB, 1), MIB, 1);
    ck_assert_int_eq(number_of(early), 4);
}
END_TEST

static void *work_alone(void *seed_pointer)
{
    uint64_t seed = *(uint64_t *)seed_pointer;
    for (size_t size = 1; size < MIB; size *= 3) {
        treadle_future *buffer = put_on(NULL, size, seed);
        assert_pattern_on(seed % 2 ? "w0" : "w1", buffer, size, seed);
        assert_pattern(buffer, size, seed);
        treadle_release(client, buffer);

        treadle_cluster *cluster;
        assert_ok(treadle_inspect(client, 2, TEST_TIMEOUT_MS, &cluster));
        treadle_cluster_free(cluster);
    }
    ck_assert_str_eq(treadle_error(), ""); /* the main thread's error is not seen here */
    return NULL;
}

START_TEST(threads_share_a_client)
{
    start_cluster(2, NULL);
    plugin_function("verify"); /* loads it before the threads need it */
    assert_fails(treadle_cancel(client, NULL), TREADLE_INVALID, "NULL");
    pthread_t threads[8];
    uint64_t seeds[COUNT_OF(threads)];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        seeds[i] = i;
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work_alone, &seeds[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
}
END_TEST

static _Atomic size_t megabytes_submitted;

static void *flood(void *unused)
{
    static char megabyte[1000000];
    for (; megabytes_submitted < 40; megabytes_submitted++)
        treadle_release(
            client, submit("nothing", WITH_ARGS(TREADLE_BYTES("load", megabyte, sizeof megabyte))));
    return unused;
}

START_TEST(a_slow_scheduler_pushes_back)
{
    start_cluster(1, NULL);
    assert_ok(outcome_of(submit("nothing", )));
    process_freeze(scheduler);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, flood, NULL), 0);
    eventually(megabytes_submitted >= 8);
    treadle_cluster *cluster;
    assert_fails(treadle_inspect(client, 0, 0, &cluster), TREADLE_TIMEOUT, "has not answered");
    ck_assert_uint_le(megabytes_submitted, 9);
    process_thaw(scheduler);
    pthread_join(thread, NULL);
}
END_TEST

START_TEST(a_plugin_needs_no_shared_file)
{
    start_cluster(1, NULL);
    treadle_function *sum;
    output_of(ARGS("cp", built("tests/plugin.so").text, "mine.so"));
    assert_ok(treadle_load(client, "mine.so", "sum", &sum));
    ck_assert_int_eq(unlink("mine.so"), 0);
    treadle_task task = TREADLE_TASK(.fn = sum, WITH_ARGS(TREADLE_INT("plus", 3)));
    ck_assert_int_eq(number_of(submit_task(task)), 3);
}
END_TEST

static struct whereabouts whereabouts_with(const char *plugin, const char *library_path,
                                           treadle_future *after)
{
    treadle_function *fn;
    struct whereabouts where;
    assert_ok(treadle_load_with(client, plugin, "whereabouts",
                                &TREADLE_LOAD(.library_path = library_path), &fn));
    treadle_task task =
        TREADLE_TASK(.fn = fn, .inputs = after ? &after : NULL, .input_count = after != NULL);
    assert_ok(treadle_get(client, submit_task(task), &where, sizeof where, TEST_TIMEOUT_MS));
    return where;
}

START_TEST(a_plugin_is_known_by_its_contents)
{
    start_cluster(1, NULL);
    output_of(ARGS("cp", built("tests/plugin.so").text, "same.so"));
    ck_assert_int_eq(whereabouts_on("w0").calls, 1);
    ck_assert_int_eq(whereabouts_with("same.so", NULL, NULL).calls, 2);
    output_of(ARGS("sh", "-c", "echo rebuilt >>same.so"));
    ck_assert_int_eq(whereabouts_with("same.so", NULL, NULL).calls, 1);
}
END_TEST

START_TEST(executors_are_keyed_and_bounded)
{
    start_cluster(1, ARGS("--max-executors", "2"));
    struct path plugin = built("tests/plugin.so");
    struct whereabouts a = whereabouts_with(plugin.text, "/a", NULL);
    struct whereabouts b = whereabouts_with(plugin.text, "/b", NULL);
    ck_assert_int_ne(a.executor, b.executor);
    ck_assert_ptr_eq(strstr(a.library_path, "/a"), a.library_path);
    ck_assert_int_eq(whereabouts_with(plugin.text, "/b", NULL).executor, b.executor);

    /*
     * A third executor makes the one that has been idle longest retire. The third's output then
     * crosses to another executor.
     */
    ck_assert_int_eq(whereabouts_with(plugin.text, "/b", fill_on("w0", MIB, 1)).calls, 3);
    ck_assert(has_ended((pid_t)a.executor));
    assert_contains(process_log(workers[0]), "the counter ended at 1");
}
END_TEST

START_TEST(an_idle_executor_retires)
{
    start_cluster(1, ARGS("--idle-timeout", "20ms"));
    treadle_future *kept = fill_on("w0", MIB, 1);
    pid_t first = (pid_t)whereabouts_on("w0").executor;
    eventually(has_ended(first));
    ck_assert_int_ne(whereabouts_on("w0").executor, first);
    assert_pattern_on("w0", kept, MIB, 1);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("tasks");
    add_cluster_tests(suite, TESTS(a_diamond_spans_two_workers, arguments_arrive_as_given,
                                   a_bulk_chain_feeds_a_wide_task, a_random_graph_keeps_every_byte,
                                   waits_time_out_and_cancel_nothing, a_released_task_still_runs,
                                   tasks_wait_for_a_first_worker, threads_share_a_client,
                                   a_slow_scheduler_pushes_back, a_plugin_needs_no_shared_file,
                                   a_plugin_is_known_by_its_contents,
                                   executors_are_keyed_and_bounded, an_idle_executor_retires));
    return suite;
}
