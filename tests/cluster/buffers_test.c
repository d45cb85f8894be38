/* Tests moving buffers between clients and workers, and freeing them. */
#include "tests/support/cluster.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* These sizes lie around the limits of inline values, of UCX's protocols and of staged chunks. */
static const size_t sizes[] = {0, 1, 1024, 1025, 8193, 70000, 2 * MIB, 2 * MIB + 1, 23 * MIB + 7};

START_TEST(buffers_of_every_size_go_every_way)
{
    start_cluster(2, NULL);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        treadle_future *put = put_on("w0", sizes[i], i);
        assert_pattern_on("w0", put, sizes[i], i);
        assert_pattern_on("w1", put, sizes[i], i);
        assert_pattern(put, sizes[i], i);

        treadle_future *made = fill_on("w1", sizes[i], 100 + i);
        assert_pattern_on("w0", made, sizes[i], 100 + i);
        assert_pattern(made, sizes[i], 100 + i);
    }
    ck_assert_str_eq(link_now("w0", "w1")->transport, transport_under_test());
    ck_assert_str_eq(link_now("client", "w1")->transport, transport_under_test());
}
END_TEST

START_TEST(any_part_can_be_got)
{
    start_cluster(1, NULL);
    uint64_t random = 7;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        treadle_future *buffer = put_on(NULL, sizes[i], i);
        size_t offset = random_below(&random, sizes[i] + 1);
        size_t size = random_below(&random, sizes[i] - offset + 1);
        char *part = calloc(1, sizes[i] + 1);
        assert_ok(treadle_get_part(client, buffer, part, size, &TREADLE_GET(.offset = offset),
                                   TEST_TIMEOUT_MS));
        ck_assert_uint_eq(pattern_mismatch(part, size, i, offset), size);
        ck_assert_int_eq(part[size], 0);

        assert_fails(treadle_get_part(client, buffer, part, sizes[i], &TREADLE_GET(.offset = 1), 0),
                     TREADLE_INVALID, "from offset 1");
        assert_fails(treadle_get_part(client, buffer, part, 2, &TREADLE_GET(.offset = SIZE_MAX), 0),
                     TREADLE_INVALID, "from offset");
        if (sizes[i] > 0)
            assert_fails(treadle_get(client, buffer, part, sizes[i] - 1, 0), TREADLE_INVALID,
                         "there is room for only");
        free(part);
    }
}
END_TEST

/*
 * The parts fill more than one batch, and come from two workers and from inline values. They are
 * fetched end to end into one block of memory.
 */
START_TEST(many_parts_can_be_got_at_once)
{
    start_cluster(2, NULL);
    treadle_future *buffers[COUNT_OF(sizes)];
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        buffers[i] = fill_on(i % 2 ? "w1" : "w0", sizes[i], i);

    treadle_part parts[150];
    uint64_t random = 11, total = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        size_t which = i % COUNT_OF(sizes), offset = random_below(&random, sizes[which] + 1);
        parts[i] = TREADLE_PART(.future = buffers[which], .offset = offset,
                                .size = random_below(&random, sizes[which] - offset + 1));
        total += parts[i].size;
    }
    char *block = calloc(1, total + 1);
    for (size_t i = 0, at = 0; i < COUNT_OF(parts); i++) {
        parts[i].out = block + at;
        at += parts[i].size;
    }

    assert_ok(treadle_get_many(client, parts, COUNT_OF(parts), TEST_TIMEOUT_MS));
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        ck_assert_uint_eq(
            pattern_mismatch(parts[i].out, parts[i].size, i % COUNT_OF(sizes), parts[i].offset),
            parts[i].size);
    ck_assert_int_eq(block[total], 0);
    free(block);
}
END_TEST

START_TEST(a_bad_part_is_named_before_any_is_copied)
{
    start_cluster(1, NULL);
    char out[2] = {0};
    treadle_future *buffer = put_on("w0", MIB, 1);
    struct gate gate = gate_start("w0");
    treadle_part parts[2] = {TREADLE_PART(buffer, out, 2), TREADLE_PART(buffer, out, 2, MIB - 1)};
    assert_fails(treadle_get_many(client, parts, 2, TEST_TIMEOUT_MS), TREADLE_INVALID,
                 "part 2 of 2");
    parts[1] = TREADLE_PART(buffer, NULL, 2);
    assert_fails(treadle_get_many(client, parts, 2, TEST_TIMEOUT_MS), TREADLE_INVALID, "is NULL");
    parts[1] = TREADLE_PART(gate.future, out, 1);
    assert_fails(treadle_get_many(client, parts, 2, 0), TREADLE_TIMEOUT, "part 2 of 2");
    ck_assert(!out[0] && !out[1]);
    assert_fails(treadle_get_many(client, NULL, 1, 0), TREADLE_INVALID, "is NULL");
    assert_ok(treadle_get_many(client, NULL, 0, 0));
    gate_open(&gate);
}
END_TEST

START_TEST(a_layout_travels_with_its_buffer)
{
    static float matrix[300 * 5];
    start_cluster(2, NULL);
    for (int64_t rows = 3; rows <= 300; rows *= 100) { /* an inline value, then a larger one */
        size_t size = rows * 5 * sizeof(float);
        treadle_layout layout = TREADLE_LAYOUT(.code = TREADLE_TYPE_FLOAT, .bits = 32, .ndim = 2,
                                               .shape = (int64_t[]){rows, 5});
        treadle_put_options options = TREADLE_PUT(.layout = &layout, .worker = "w0");
        treadle_future *x;
        pattern_write(matrix, size, 1);
        assert_fails(treadle_put_with(client, matrix, size - 1, &options, &x), TREADLE_INVALID,
                     "the layout reaches past");
        assert_ok(treadle_put_with(client, matrix, size, &options, &x));

        treadle_future *y = submit("transpose", WITH_INPUTS(x), .worker = "w1");
        treadle_info info = TREADLE_INFO();
        assert_ok(treadle_describe(client, y, &info, TEST_TIMEOUT_MS));
        ck_assert_uint_eq(info.size, size);
        ck_assert(info.layout->code == TREADLE_TYPE_FLOAT && info.layout->bits == 32);
        ck_assert(info.layout->shape[0] == 5 && info.layout->shape[1] == rows);
        ck_assert(info.layout->strides[0] == 1 && info.layout->strides[1] == 5);
        assert_pattern_on("w1", y, size, 1);
    }
}
END_TEST

START_TEST(an_output_shrinks_to_what_was_used)
{
    start_cluster(1, NULL);
    for (size_t keep = 0; keep < MIB; keep = keep * 50 + 10) {
        treadle_future *buffer =
            submit("fill", WITH_ARGS(TREADLE_INT("size", MIB), TREADLE_INT("keep", keep),
                                     TREADLE_INT("scratch", MIB)));
        assert_pattern(buffer, keep, 0);
        eventually(worker_now("w0")->buffer_bytes == keep);
        treadle_release(client, buffer);
    }
}
END_TEST

enum input_fate {
    KEEP_INPUT,
    RELEASE_INPUT
};

/*
 * Replaces `*x` with its inverse, and returns whether the task worked in place. A gate holds the
 * task back until the scheduler has seen any release of its input.
 */
static bool invert(treadle_future **x, enum input_fate fate)
{
    treadle_future *outputs[2];
    struct gate gate = gate_start("w1");
    assert_ok(
        treadle_submit(client,
                       &TREADLE_TASK(.fn = plugin_function("invert"), WITH_INPUTS(*x, gate.future),
                                     .output_count = 2, .worker = "w0"),
                       outputs));
    if (fate == RELEASE_INPUT)
        treadle_release(client, *x);
    cluster_now();
    gate_open(&gate);
    *x = outputs[0];
    return number_of(outputs[1]);
}

START_TEST(only_the_last_user_updates_in_place)
{
    start_cluster(2, NULL);
    treadle_future *original = put_on("w0", MIB, 1);
    treadle_future *x = original;
    ck_assert(!invert(&x, KEEP_INPUT));
    ck_assert(invert(&x, RELEASE_INPUT));
    assert_pattern(x, MIB, 1);
    assert_pattern(original, MIB, 1);
}
END_TEST

START_TEST(a_buffer_lasts_while_a_task_needs_it)
{
    start_cluster(2, NULL);
    treadle_future *buffer = put_on("w0", MIB, 1);
    struct gate gate = gate_start("w1");
    treadle_future *reader = submit("verify", WITH_INPUTS(buffer, gate.future),
                                    WITH_ARGS(TREADLE_INT("seed", 1)), .worker = "w1");
    treadle_release(client, buffer);
    whereabouts_on("w0");
    ck_assert_uint_eq(worker_now("w0")->buffer_bytes, MIB);

    gate_open(&gate);
    ck_assert_int_eq(number_of(reader), MIB);
    eventually(worker_now("w0")->buffer_bytes + worker_now("w1")->buffer_bytes == 0);
}
END_TEST

START_TEST(a_dead_clients_work_is_freed)
{
    start_scheduler(ARGS("--client-grace", "10ms"));
    start_worker(0, NULL);
    pid_t victim = fork();
    if (victim == 0) {
        connect_client(1);
        submit("sum", WITH_INPUTS(put_on("w0", MIB, 1)), .worker = "w0");
        gate_start("w0");
        raise(SIGKILL);
    }
    int status;
    ck_assert(waitpid(victim, &status, 0) == victim && WIFSIGNALED(status));

    connect_client(1);
    eventually(cluster_now()->buffer_count == 0 && worker_now("w0")->buffer_bytes == 0);
    assert_ok(outcome_of(submit("nothing", )));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("buffers");
    add_cluster_tests(suite,
                      TESTS(buffers_of_every_size_go_every_way, any_part_can_be_got,
                            many_parts_can_be_got_at_once, a_bad_part_is_named_before_any_is_copied,
                            a_layout_travels_with_its_buffer, an_output_shrinks_to_what_was_used,
                            only_the_last_user_updates_in_place,
                            a_buffer_lasts_while_a_task_needs_it, a_dead_clients_work_is_freed));
    return suite;
}
