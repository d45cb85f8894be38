/* Tests buffers that are published under a name. */
#include "tests/support/cluster.h"

static void publish(treadle_future *buffer, const char *name)
{
    assert_ok(treadle_publish(client, buffer, name, TEST_TIMEOUT_MS));
    treadle_release(client, buffer);
}

static treadle_future *look_up(const char *name)
{
    treadle_future *buffer;
    assert_ok(treadle_lookup(client, name, &buffer, TEST_TIMEOUT_MS));
    return buffer;
}

static void unpublish(const char *name)
{
    assert_ok(treadle_unpublish(client, name, TEST_TIMEOUT_MS));
}

START_TEST(a_named_buffer_outlives_its_client)
{
    start_cluster(2, NULL);
    publish(fill_on("w0", MIB, 1), "weights");
    publish(submit("sum", WITH_ARGS(TREADLE_INT("plus", 7))), "small");
    put_on("w0", 2000, 2);
    treadle_disconnect(client);

    connect_client(2);
    eventually(cluster_now()->buffer_count == 2);
    treadle_future *weights = look_up("weights");
    assert_pattern(weights, MIB, 1);
    assert_pattern_on("w1", weights, MIB, 1);
    ck_assert_int_eq(number_of(submit("sum", WITH_INPUTS(look_up("small"), look_up("small")))), 14);
    unpublish("weights");
    unpublish("small");
}
END_TEST

START_TEST(a_last_reader_does_not_overwrite_a_named_buffer)
{
    start_cluster(1, NULL);
    publish(fill_on("w0", MIB, 1), "weights");
    struct gate gate = gate_start("w0");
    treadle_future *weights = look_up("weights");
    treadle_future *inverted = submit("invert", WITH_INPUTS(weights, gate.future), .worker = "w1");
    treadle_release(client, weights);
    gate_open(&gate);
    start_worker(1, NULL);
    assert_ok(outcome_of(inverted));
    assert_pattern_on("w1", look_up("weights"), MIB, 1);
    unpublish("weights");
}
END_TEST

START_TEST(a_lookup_lasts_when_its_name_is_replaced_or_deleted)
{
    start_cluster(1, NULL);
    publish(put_on("w0", MIB, 1), "model");
    treadle_future *old = look_up("model");
    publish(put_on("w0", 2 * MIB, 2), "model");
    treadle_future *new = look_up("model");
    unpublish("model");

    treadle_future *none;
    assert_fails(treadle_lookup(client, "model", &none, TEST_TIMEOUT_MS), TREADLE_NOT_FOUND,
                 "no buffer is named 'model'");
    assert_fails(treadle_unpublish(client, "model", TEST_TIMEOUT_MS), TREADLE_NOT_FOUND,
                 "no buffer is named 'model'");
    assert_pattern(old, MIB, 1);
    assert_pattern_on("w0", new, 2 * MIB, 2);
    treadle_release(client, old);
    eventually(worker_now("w0")->buffer_bytes == 2 * MIB);
    treadle_release(client, new);
    eventually(worker_now("w0")->buffer_bytes == 0);
}
END_TEST

START_TEST(names_are_checked_and_listed_in_order)
{
    char longest[257] = "";
    memset(longest, 'z', 256);
    start_cluster(1, NULL);
    treadle_future *buffer = put_on("w0", 3000, 1);
    assert_fails(treadle_publish(client, buffer, longest, TEST_TIMEOUT_MS), TREADLE_INVALID, "255");
    assert_fails(treadle_publish(client, buffer, "", TEST_TIMEOUT_MS), TREADLE_INVALID, "255");
    assert_fails(treadle_publish(client, submit("go_wrong", ), "x", TEST_TIMEOUT_MS),
                 TREADLE_FAILED, "on purpose");
    longest[255] = '\0';
    publish(buffer, longest);
    publish(put_on("w0", 0, 1), "B");
    publish(look_up(longest), "a");

    const treadle_name_info expected[] = {
        {.name = "B"}, {.name = "a", .size = 3000}, {.name = longest, .size = 3000}};
    const treadle_cluster *cluster = cluster_now();
    ck_assert_uint_eq(cluster->name_count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        ck_assert_str_eq(cluster->names[i]->name, expected[i].name);
        ck_assert_uint_eq(cluster->names[i]->size, expected[i].size);
        unpublish(expected[i].name);
    }
    ck_assert_uint_eq(cluster_now()->name_count, 0);
}
END_TEST

START_TEST(a_named_buffer_is_lost_with_its_last_holder)
{
    start_scheduler(ARGS("--worker-grace", "10ms"));
    start_worker(0, NULL);
    start_worker(1, NULL);
    connect_client(2);
    publish(fill_on("w0", MIB, 1), "lost");
    publish(fill_on("w0", MIB, 2), "copied");
    treadle_disconnect(client);
    connect_client(2);
    treadle_future *lost = look_up("lost");
    treadle_future *copied = look_up("copied");
    assert_pattern_on("w1", copied, MIB, 2);

    process_stop(workers[0], SIGKILL);
    char byte;
    const char *why = "the worker left with the only copy";
    assert_fails(treadle_get_part(client, lost, &byte, 1, NULL, TEST_TIMEOUT_MS), TREADLE_LOST,
                 why);
    assert_fails(outcome_of(submit("nothing", WITH_INPUTS(lost))), TREADLE_LOST, why);
    assert_fails(treadle_lookup(client, "lost", &lost, TEST_TIMEOUT_MS), TREADLE_LOST, why);
    assert_pattern(copied, MIB, 2);
    unpublish("lost");
    unpublish("copied");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("names");
    add_cluster_tests(suite, TESTS(a_named_buffer_outlives_its_client,
                                   a_last_reader_does_not_overwrite_a_named_buffer,
                                   a_lookup_lasts_when_its_name_is_replaced_or_deleted,
                                   names_are_checked_and_listed_in_order,
                                   a_named_buffer_is_lost_with_its_last_holder));
    return suite;
}
