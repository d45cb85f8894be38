/*
 * Tests that named values, and the results inside jobs, survive `treadle down` and the next `up`.
 */
#include "tests/support/cluster.h"
#include "tests/support/detached.h"
#include "tests/support/hosts.h"

#include <stdio.h>
#include <stdlib.h>

#define VALUES "cluster.yaml.state/values"

enum {
    SIZE = 100000,
    LARGE = 40 * MIB + 1, /* large enough to be saved in several pieces */
};

/* ---- Helpers. Between them no client is connected, as after a program has ended. ---- */

static void disconnect(void)
{
    treadle_disconnect(client);
    client = NULL;
}

static void publish(const char *name, treadle_future *future)
{
    assert_ok(treadle_publish(client, future, name, TEST_TIMEOUT_MS));
}

static treadle_future *look_up(const char *name)
{
    treadle_future *future;
    assert_ok(treadle_lookup(client, name, &future, TEST_TIMEOUT_MS));
    return future;
}

static void publish_upload(const char *name, const char *worker, size_t size, uint64_t seed)
{
    connect_client(0);
    publish(name, put_on(worker, size, seed));
    disconnect();
}

static void assert_named(const char *name, size_t size, uint64_t seed)
{
    connect_client(0);
    assert_pattern(look_up(name), size, seed);
    disconnect();
}

static void assert_lookup_fails(const char *name, treadle_status status, const char *part)
{
    treadle_future *future;
    connect_client(0);
    assert_fails(treadle_lookup(client, name, &future, TEST_TIMEOUT_MS), status, part);
    disconnect();
}

static long file_count(void)
{
    return strtol(expect(0, "ls " VALUES " | wc -l"), NULL, 10);
}

static void set_up(void)
{
    /* The device under test needs these variables, so they are kept in the clean environment. */
    static const char *const names[] = {"CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH"};
    char *device = strdup(device_under_test()), *values[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        values[i] = value ? strdup(value) : NULL;
    }
    set_up_detached();
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        ck_assert_int_eq(values[i] ? setenv(names[i], values[i], true) : unsetenv(names[i]), 0);
        free(values[i]);
    }
    setenv("TREADLE_DEVICE", device, true);
    free(device);
    expect(0, "TREADLE_MEMORY_LIMIT=64MiB treadle up --workers 2 --prefix w");
}

/* ---- What survives ---- */

START_TEST(values_of_every_kind_survive)
{
    connect_client(2);
    publish("empty", put_on(NULL, 0, 0));
    publish("inline", put_on(NULL, 1000, 1));
    publish("small result", fill_on("w0", 8, 2));
    publish("spilled", put_on("w0", LARGE, 3));
    publish("a/result\n", irreplaceable_on("w0", SIZE, 4));
    publish("large", fill_on("w0", LARGE, 5));
    eventually(worker_now("w0")->host_bytes + worker_now("w0")->disk_bytes > 0);
    disconnect();

    expect_text(0, "treadle down --keep", "Saved");
    ck_assert_str_eq(expect(0, "stat -c %a " VALUES " " VALUES "/* | uniq"), "700\n600\n");
    expect_text(0, "treadle up", "Restored");
    assert_named("empty", 0, 0);
    assert_named("inline", 1000, 1);
    assert_named("small result", 8, 2);
    assert_named("spilled", LARGE, 3);
    assert_named("a/result\n", SIZE, 4);
    assert_named("large", LARGE, 5);
}
END_TEST

START_TEST(a_named_actor_loses_its_state_and_is_constructed_again)
{
    connect_client(2);
    treadle_future *actor;
    treadle_task add = TREADLE_TASK(.fn = plugin_function("accumulate"),
                                    WITH_ARGS(TREADLE_INT("plus", 1)), .retries = 1);
    assert_ok(treadle_start_actor(client, &add, NULL, &actor));
    publish("total", actor);
    ck_assert_int_eq(
        number_of(submit("accumulate", WITH_ARGS(TREADLE_INT("plus", 5)), .actor = actor)), 6);
    disconnect();

    expect_text(0, "treadle down", "the actor 'total' on w");
    expect(0, "treadle up");
    connect_client(0);
    ck_assert_int_eq(number_of(submit("accumulate", .actor = look_up("total"))), 1);
    disconnect();
}
END_TEST

START_TEST(layouts_replicas_and_sharing_survive)
{
    static const char zeros[SIZE];
    const int64_t shape[] = {10, 20}, strides[] = {1, 100};
    treadle_layout layout = TREADLE_LAYOUT(.code = TREADLE_TYPE_FLOAT, .bits = 32, .lanes = 2,
                                           .ndim = 2, .shape = shape, .strides = strides, .tag = 7);
    treadle_future *array;
    connect_client(2);
    assert_ok(treadle_put_with(client, zeros, SIZE, &TREADLE_PUT(.layout = &layout, .replicas = 2),
                               &array));
    publish("array", array);
    publish("the same", array);
    publish("second's", put_on("w1", SIZE, 1));
    disconnect();

    expect(0, "treadle down --keep && treadle up");
    ck_assert_int_eq(file_count(), 2);
    connect_client(2);
    ck_assert_uint_eq(worker_now("w0")->buffer_count, 1);
    ck_assert_uint_eq(worker_now("w1")->buffer_count, 2);
    treadle_info info = TREADLE_INFO();
    assert_ok(treadle_describe(client, look_up("array"), &info, 0));
    const treadle_layout *kept = info.layout;
    ck_assert(kept->code == TREADLE_TYPE_FLOAT && kept->bits == 32 && kept->lanes == 2);
    ck_assert(kept->ndim == 2 && kept->tag == 7);
    for (size_t i = 0; i < COUNT_OF(shape); i++)
        ck_assert(kept->shape[i] == shape[i] && kept->strides[i] == strides[i]);
    look_up("the same");
    disconnect();
}
END_TEST

START_TEST(a_plain_down_saves_values_unless_told_not_to)
{
    publish_upload("saved", NULL, SIZE, 1);
    expect(0, "treadle down && treadle up --workers 2 --prefix w");
    publish_upload("not saved", NULL, SIZE, 2);
    expect_text(0, "treadle down --no-save && treadle up --workers 2 --prefix w", "Restored 1 ");
    assert_named("saved", SIZE, 1);
    assert_lookup_fails("not saved", TREADLE_LOST, "no worker had the data");
    expect_text(0, "treadle down", "'not saved' is not there to be saved");
}
END_TEST

START_TEST(down_starts_a_dead_scheduler_to_save_values)
{
    publish_upload("x", NULL, SIZE, 1);
    crash_daemon(PID_OF("scheduler"));
    expect_text(0, "treadle down --keep && treadle up", "Restored 1 ");
    assert_named("x", SIZE, 1);
}
END_TEST

START_TEST(up_in_the_foreground_restores_values)
{
    publish_upload("x", NULL, SIZE, 1);
    expect(0, "treadle down --keep");
    struct process *up = start_script("exec treadle up --foreground");
    await_log(up, "The cluster is up, with 2 workers");
    assert_named("x", SIZE, 1);
}
END_TEST

/* The task is run again for the future, but the name gets the bytes that were saved. */
START_TEST(a_name_keeps_its_bytes_though_its_task_could_run_again)
{
    connect_client(2);
    treadle_future *future = fill_on("w0", SIZE, 1);
    publish("x", future);
    expect_text(0, "treadle down --keep && treadle up", "Restored 1 ");
    assert_pattern(look_up("x"), SIZE, 1);
    assert_pattern(future, SIZE, 1);
    disconnect();
}
END_TEST

/* ---- What must not come back ---- */

START_TEST(a_name_that_has_changed_never_goes_back)
{
    static const char *const names[] = {"same", "deleted", "replaced", "shrunk", "again"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        publish_upload(names[i], NULL, SIZE, 1);
    expect(0, "treadle down --keep && treadle up");
    connect_client(2);
    assert_ok(treadle_unpublish(client, "deleted", TEST_TIMEOUT_MS));
    assert_ok(treadle_unpublish(client, "again", TEST_TIMEOUT_MS));
    disconnect();
    publish_upload("replaced", NULL, SIZE, 2);
    publish_upload("again", NULL, SIZE, 2);
    publish_upload("shrunk", NULL, 10, 2);

    crash_all_daemons();
    expect_text(0, "treadle up", "Restored 1 ");
    ck_assert_int_eq(file_count(), 1);
    assert_named("same", SIZE, 1);
    assert_named("shrunk", 10, 2);
    assert_lookup_fails("deleted", TREADLE_NOT_FOUND, "no buffer is named");
    assert_lookup_fails("replaced", TREADLE_LOST, "no worker had the data");
    assert_lookup_fails("again", TREADLE_LOST, "no worker had the data");
}
END_TEST

START_TEST(another_journal_neither_takes_nor_removes_saved_values)
{
    publish_upload("x", NULL, SIZE, 1);
    expect(0, "treadle down --keep && mkdir old && mv cluster.yaml.state/{head,journal.db*} old");
    expect_text(0, "treadle up", "1 value of another journal");
    publish_upload("x", NULL, SIZE, 2);
    expect(0, "treadle down --keep && treadle up");
    assert_named("x", SIZE, 2);
    expect(0, "treadle down --keep && mv old/* cluster.yaml.state && treadle up");
    assert_named("x", SIZE, 1);
}
END_TEST

/* ---- When saving or restoring fails ---- */

START_TEST(a_full_disk_stops_nothing)
{
    publish_upload("x", NULL, MIB, 1);
    const char *output = expect(1, "ulimit -f 100; treadle down --keep");
    assert_contains(output, "cannot save 'x'");
    assert_contains(output, "Nothing has been stopped");
    ck_assert_int_eq(file_count(), 0);
    publish_upload("y", NULL, SIZE, 2);
    expect(0, "treadle down --keep && treadle up");
    assert_named("x", MIB, 1);
    assert_named("y", SIZE, 2);
}
END_TEST

START_TEST(a_value_that_cannot_be_restored_is_reported_and_stays)
{
    publish_upload("x", NULL, LARGE, 1);
    expect_text(0, "treadle down --keep && TREADLE_MEMORY_LIMIT=8MiB treadle up",
                "cannot restore 'x'");
    assert_lookup_fails("x", TREADLE_LOST, "'treadle up' on that machine restores it");
    expect_text(0, "treadle down --keep && TREADLE_MEMORY_LIMIT=64MiB treadle up", "Restored 1 ");
    assert_named("x", LARGE, 1);
}
END_TEST

START_TEST(a_damaged_file_is_refused_and_is_replaced_if_it_can_be)
{
#define DAMAGE "printf wrong | dd conv=notrunc bs=1 seek=5000 status=none of=$(echo " VALUES "/*)"
    publish_upload("x", NULL, SIZE, 1);
    expect(0, "treadle down --keep && treadle up && " DAMAGE);
    expect_text(0, "treadle down --keep && cp -r " VALUES " whole && " DAMAGE " && treadle up",
                "fails its checksum");
    assert_lookup_fails("x", TREADLE_LOST, "no worker had the data");
    expect_text(0, "truncate -s 3 " VALUES "/* && treadle up", "fails its checksum");
    expect_text(0, "cp whole/* " VALUES " && treadle up", "Restored 1 ");
    assert_named("x", SIZE, 1);
}
END_TEST

START_TEST(without_a_journal_nothing_is_promised)
{
    expect(0, "treadle down && TREADLE_STATE_DIR=none treadle up --workers 1");
    publish_upload("x", NULL, SIZE, 1);
    expect_text(1, "treadle down --keep", "1 named value cannot be kept");
    expect_text(1, "treadle submit --workers '[absent]' -- true && treadle down --keep",
                "they cannot be kept");
    expect_text(0, "treadle down --cancel", "1 named value cannot be kept");
}
END_TEST

/* ---- Jobs ---- */

START_TEST(a_kept_job_makes_again_what_its_finished_calls_had_made)
{
    setenv("PLUGIN", built("tests/plugin.so").text, true);
    write_file(
        "job.yaml",
        "tasks:\n"
        "- {name: first, run: echo >>runs}\n"
        "- {name: made, call: ./p.so:fill, args: {size: 100000, seed: 3}, after: [first]}\n"
        "- {name: once, call: ./p.so:invert, inputs: [made], save: once.bin}\n"
        "- {name: gate, run: 'touch waits; test -e open || exec sleep 1000', after: [once]}\n"
        "- {name: twice, call: ./p.so:invert, inputs: [once], after: [gate], save: 2.bin}\n");
    expect(0, "cp \"$PLUGIN\" p.so && treadle submit job.yaml && "
              "until [ -e waits ]; do sleep 0.01; done && treadle down --keep && "
              "rm once.bin p.so && touch open && treadle up && treadle wait 1");
    ck_assert_str_eq(expect(0, "cat runs; test ! -e once.bin && stat -c %s 2.bin"), "\n100000\n");
    char *result = read_file("2.bin");
    ck_assert_uint_eq(pattern_mismatch(result, SIZE, 3, 0), SIZE);
    free(result);
}
END_TEST

START_TEST(a_kept_job_does_not_go_on_from_a_file_that_has_changed)
{
    setenv("PLUGIN", built("tests/plugin.so").text, true);
    write_file("job.yaml",
               "tasks:\n"
               "- {name: same, call: ./p.so:invert, inputs: [{file: y}]}\n"
               "- {name: once, call: ./p.so:invert, inputs: [{file: x}], save: x}\n"
               "- {name: gate, run: 'touch waits; test -e open || exec sleep 1000', "
               "after: [once, same]}\n"
               "- {name: good, call: ./p.so:invert, inputs: [same], after: [gate], save: y2}\n"
               "- {name: bad, call: ./p.so:invert, inputs: [once], after: [gate], save: x2}\n");
    expect_text(1,
                "cp \"$PLUGIN\" p.so && seq 10000 | tee x >y && treadle submit job.yaml && "
                "until [ -e waits ]; do sleep 0.01; done && treadle down --keep && "
                "touch open y && treadle up && treadle wait 1",
                "x has changed since the job read it");
    expect(0, "cmp y y2 && test ! -e x2");
}
END_TEST

/* ---- Earlier releases: see tests/fixtures/README.md ---- */

START_TEST(what_version_1_saved_opens_whole)
{
    const char *output = expect(0, "cp -r \"$SOURCE\"/tests/fixtures/saved-1/* . && treadle up && "
                                   "cat cluster.yaml");
    assert_contains(output, "address: '127.0.0.2:");
    assert_contains(output, "encrypt: true");
    connect_client(2);
    ck_assert_uint_eq(worker_now("w1")->memory_limit, 77000000);
    uint64_t copies = worker_now("w0")->buffer_count;
    ck_assert_uint_eq(copies + worker_now("w1")->buffer_count, 3);
    treadle_info info = TREADLE_INFO();
    assert_ok(treadle_describe(client, look_up("matrix"), &info, 0));
    ck_assert(info.layout->ndim == 2 && info.layout->shape[0] == 40 && info.layout->bits == 8);
    disconnect();
    assert_named("matrix", 2000, 1);
    assert_named("later", 3000, 2);
}
END_TEST

/* ---- Several hosts, which share no folder ---- */

static void set_up_hosts(void)
{
    set_up_detached_hosts();
    expect(0, "TREADLE_MEMORY_LIMIT=8MiB treadle up --listen 0.0.0.0:7000 --devices cpu && "
              "cp cluster.yaml one && " ON_HOST_ONE "treadle up --join --devices cpu");
    publish_upload("here", "cpu0", SIZE, 1);
    publish_upload("there", "one-cpu0", SIZE, 2);
    publish_upload("fits only there", "one-cpu0", LARGE, 3);
}

static void assert_all_are_there(void)
{
    assert_named("here", SIZE, 1);
    assert_named("there", SIZE, 2);
    assert_named("fits only there", LARGE, 3);
}

START_TEST(the_schedulers_host_saves_the_values_of_all_hosts)
{
    expect_text(0, "treadle down --keep && " ON_HOST_ONE "treadle down --keep", "Saved 3 ");
    expect_text(0, "treadle up", "cannot restore 'fits only there'");
    expect_text(0, ON_HOST_ONE "treadle up && treadle up", "Restored 1 ");
    assert_all_are_there();
}
END_TEST

START_TEST(a_host_that_leaves_first_hands_over_or_keeps_its_own)
{
    const char *output = expect(0, ON_HOST_ONE "treadle down");
    assert_contains(output, "Saved 2 ");
    assert_contains(output, "cannot restore 'fits only there'");
    assert_named("there", SIZE, 2);
    expect(0,
           "treadle down --keep && treadle up && " ON_HOST_ONE "treadle up --join --devices cpu");
    assert_all_are_there();
}
END_TEST

START_TEST(a_host_that_returns_brings_nothing_stale)
{
    expect(0, ON_HOST_ONE "treadle down --keep");
    publish_upload("fits only there", NULL, SIZE, 4);
    connect_client(1);
    assert_ok(treadle_unpublish(client, "there", TEST_TIMEOUT_MS));
    disconnect();
    expect(0, ON_HOST_ONE "treadle up && rmdir one/" VALUES);
    assert_named("fits only there", SIZE, 4);
    assert_lookup_fails("there", TREADLE_NOT_FOUND, "no buffer is named");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("down");
    add_tests(
        suite, "one host", set_up, tear_down_detached,
        TESTS(values_of_every_kind_survive, a_named_actor_loses_its_state_and_is_constructed_again,
              layouts_replicas_and_sharing_survive, a_plain_down_saves_values_unless_told_not_to,
              down_starts_a_dead_scheduler_to_save_values, up_in_the_foreground_restores_values,
              a_name_keeps_its_bytes_though_its_task_could_run_again,
              a_name_that_has_changed_never_goes_back,
              another_journal_neither_takes_nor_removes_saved_values, a_full_disk_stops_nothing,
              a_value_that_cannot_be_restored_is_reported_and_stays,
              a_damaged_file_is_refused_and_is_replaced_if_it_can_be,
              without_a_journal_nothing_is_promised,
              a_kept_job_makes_again_what_its_finished_calls_had_made,
              a_kept_job_does_not_go_on_from_a_file_that_has_changed));
    add_tests(suite, "fixtures", set_up_detached, tear_down_detached,
              TESTS(what_version_1_saved_opens_whole));
    const TTest *const *with_hosts = TESTS(the_schedulers_host_saves_the_values_of_all_hosts,
                                           a_host_that_leaves_first_hands_over_or_keeps_its_own,
                                           a_host_that_returns_brings_nothing_stale);
    if (can_make_hosts())
        add_tests(suite, "hosts", set_up_hosts, tear_down_detached, with_hosts);
    else
        skip_tests("network namespaces cannot be made", with_hosts);
    return suite;
}
