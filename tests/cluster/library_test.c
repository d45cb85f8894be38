/* Tests libtreadle as a library: its exports and imports, and how it treats mistakes. */
#include "tests/support/cluster.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

START_TEST(the_library_exports_only_its_own_names)
{
    struct path library = built("lib/libtreadle.so");
    assert_contains(output_of(ARGS("readelf", "--dynamic", library.text)),
                    "soname: [libtreadle.so.0]");
    char *names = strdup(output_of(ARGS("nm", "-Dj", "--defined-only", library.text)));
    assert_contains(names, "treadle_connect");
    for (char *name = strtok(names, "\n"); name; name = strtok(NULL, "\n"))
        ck_assert_msg(strncasecmp(name, "treadle_", 8) == 0, "it exports %s", name);
    free(names);
}
END_TEST

START_TEST(the_library_has_no_way_to_abort_or_print)
{
    static const char *const forbidden[] = {"\nabort@",         "\nexit@",   "\n_exit@",
                                            "\n__assert_fail@", "\nstdout@", "\nstderr@",
                                            "\nputs@",          "\nprintf@", "\nperror@"};
    const char *needs =
        output_of(ARGS("nm", "-Dj", "--undefined-only", built("lib/libtreadle.so").text));
    assert_contains(needs, "\ndlerror@");
    for (size_t i = 0; i < COUNT_OF(forbidden); i++)
        ck_assert_msg(!strstr(needs, forbidden[i]), "it calls%s", forbidden[i]);
}
END_TEST

START_TEST(the_library_works_from_cxx)
{
    start_cluster(1, NULL);
    const char *output =
        output_of(ARGS(built("tests/cxx_client").text, built("tests/cxx_client.so").text));
    ck_assert_str_eq(output, "hello, C++\n");
}
END_TEST

START_TEST(the_library_leaves_signal_handlers_alone)
{
    struct sigaction before[NSIG] = {0};
    for (int number = 1; number < SIGRTMIN; number++)
        sigaction(number, NULL, &before[number]);
    start_cluster(1, NULL);
    ck_assert_str_eq(link_now("client", "scheduler")->transport, "ucx");
    for (int number = 1; number < SIGRTMIN; number++) {
        struct sigaction after = {0};
        sigaction(number, NULL, &after);
        ck_assert_msg(after.sa_handler == before[number].sa_handler, "signal %d", number);
    }
}
END_TEST

START_TEST(the_readme_shows_the_example_as_it_is)
{
    ck_assert_int_eq(chdir(starting_folder()), 0);
    char *readme = read_file("README.md");
    for (const char *const *path = ARGS("examples/hello/main.c", "examples/hello/tasks.c"); *path;
         path++) {
        char *source = read_file(*path);
        ck_assert_msg(strstr(readme, source), "README.md differs from %s", *path);
        free(source);
    }
    free(readme);
}
END_TEST

START_TEST(a_missing_function_or_plugin_is_named)
{
    start_cluster(1, NULL);
    treadle_function *fn;
    struct path hello = built("examples/hello.so");
    assert_fails(treadle_load(client, hello.text, "thrice", &fn), TREADLE_NOT_FOUND,
                 "hello.so: it has no task function 'thrice'; the nearest is 'twice'");
    assert_fails(treadle_load(client, "absent.so", "twice", &fn), TREADLE_NOT_FOUND, "absent.so");
    assert_fails(treadle_load(client, built("lib/libtreadle.so").text, "twice", &fn),
                 TREADLE_NOT_FOUND, "none made with TREADLE_CPU");
    write_file("ops.c", "int main;");
    assert_fails(treadle_load(client, "ops.c", "twice", &fn), TREADLE_INVALID,
                 "plugin ops.c: it is not a 64-bit shared library");

    /*
     * The client can read a plugin for another processor, but the worker cannot load it. Byte 18 of
     * an ELF file names the processor.
     */
    output_of(ARGS("cp", hello.text, "foreign.so"));
    FILE *file = fopen("foreign.so", "r+");
    ck_assert(fseek(file, 18, SEEK_SET) == 0 && fputc(2, file) == 2 && fclose(file) == 0);
    assert_ok(treadle_load(client, "foreign.so", "twice", &fn));
    assert_fails(outcome_of(submit_task(TREADLE_TASK(.fn = fn))), TREADLE_FAILED,
                 "on worker w0: cannot load the plugin");
    assert_ok(outcome_of(submit("nothing", )));
}
END_TEST

START_TEST(an_invalid_task_submits_nothing)
{
    static char large[2 * MIB];
    start_cluster(1, NULL);
    treadle_client *other;
    treadle_future *foreign;
    assert_ok(treadle_connect(NULL, &other));
    assert_ok(treadle_put(other, "", 0, &foreign));

    const treadle_function *fn = plugin_function("whereabouts");
    const struct {
        treadle_task task;
        const char *message;
    } mistakes[] = {
        {{.fn = fn}, "the struct_size of a treadle_task is not set"},
        {TREADLE_TASK(), "the function is NULL"},
        {TREADLE_TASK(.fn = fn, .input_count = 1), "its inputs: the list of futures is NULL"},
        {TREADLE_TASK(.fn = fn, WITH_INPUTS(NULL)), "future 1 of 1 is NULL"},
        {TREADLE_TASK(.fn = fn, WITH_INPUTS(foreign)), "future 1 of 1 is another client's"},
        {TREADLE_TASK(.fn = fn, .input_count = 1000001), "the limits are 1000000 and 65536"},
        {TREADLE_TASK(.fn = fn, .output_count = 65537), "the limits are"},
        {TREADLE_TASK(.fn = fn, .arg_count = 1), "the list of arguments is NULL"},
        {TREADLE_TASK(.fn = fn, .worker_count = 1), "the list of workers is NULL"},
        {TREADLE_TASK(.fn = fn, .resource_count = 1), "the list of resources is NULL"},
        {TREADLE_TASK(.fn = fn, .inputs = &foreign), "inputs is set, but input_count is 0"},
        {TREADLE_TASK(.fn = fn, .args = &(treadle_arg)TREADLE_INT("a", 1)), "arg_count is 0"},
        {TREADLE_TASK(.fn = fn, .workers = ARGS("w1")), "worker_count is 0"},
        {TREADLE_TASK(.fn = fn, .resources = &(treadle_resource){"r", 1}), "resource_count is 0"},
        {TREADLE_TASK(.fn = fn,
                      WITH_ARGS(TREADLE_INT("a", 1), TREADLE_INT("b", 2), TREADLE_FLOAT("a", 3))),
         "argument 'a' is given twice"},
        {TREADLE_TASK(.fn = fn, WITH_ARGS({.name = "a"})), "'a': 0 is not a treadle_arg_type"},
        {TREADLE_TASK(.fn = fn, WITH_ARGS(TREADLE_STRING("a", NULL))), "'a': its text is NULL"},
        {TREADLE_TASK(.fn = fn, WITH_ARGS(TREADLE_BYTES("a", large, SIZE_MAX))), "past 1 MiB"},
        {TREADLE_TASK(.fn = fn, .worker = memset(large, 'w', 65)), "at most 64 bytes"},
    };
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        treadle_task tasks[] = {TREADLE_TASK(.fn = fn), mistakes[i].task};
        treadle_future *outputs[2] = {0};
        assert_fails(treadle_submit_many(client, tasks, 2, outputs), TREADLE_INVALID,
                     mistakes[i].message);
        assert_contains(treadle_error(), "task 2 of 2");
        ck_assert_ptr_null(outputs[0]);
    }
    ck_assert_int_eq(whereabouts_on(NULL).calls, 1);
    treadle_disconnect(other);
}
END_TEST

START_TEST(a_null_is_an_error_and_no_crash)
{
    start_cluster(0, NULL);
    treadle_future *future;
    treadle_function *fn;
    size_t index;
    assert_fails(treadle_connect(NULL, NULL), TREADLE_INVALID, "is NULL");
    assert_fails(treadle_load(client, NULL, "f", &fn), TREADLE_INVALID, "is NULL");
    assert_fails(treadle_submit(NULL, &TREADLE_TASK(), &future), TREADLE_INVALID, "is NULL");
    assert_fails(treadle_submit(client, NULL, &future), TREADLE_INVALID, "is NULL");
    assert_fails(treadle_put(client, NULL, 1, &future), TREADLE_INVALID, "is NULL");
    assert_fails(treadle_get(client, NULL, &index, 1, 0), TREADLE_INVALID, "is NULL");
    assert_fails(treadle_wait_any(client, NULL, 0, 0, &index), TREADLE_INVALID, "no future");
    assert_fails(treadle_inspect(client, 0, 0, NULL), TREADLE_INVALID, "is NULL");
    assert_ok(treadle_put(client, "x", 1, &future));
    assert_fails(treadle_get(client, future, NULL, 1, TEST_TIMEOUT_MS), TREADLE_INVALID, "is NULL");
    assert_fails(treadle_describe(client, future, NULL, 0), TREADLE_INVALID, "is NULL");
    treadle_release(client, NULL);
    treadle_cluster_free(NULL);
    treadle_disconnect(NULL);
}
END_TEST

START_TEST(structs_of_other_releases_are_understood)
{
    start_cluster(1, NULL);
    struct later_task {
        treadle_task task;
        int new_field;
    } tasks[2] = {0};
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        tasks[i].task = (treadle_task){sizeof *tasks, .fn = plugin_function("sum")};
    treadle_future *outputs[2];
    assert_ok(treadle_submit_many(client, &tasks->task, 2, outputs));
    tasks->new_field = 1;
    assert_fails(treadle_submit(client, &tasks->task, &outputs[0]), TREADLE_UNSUPPORTED,
                 "sets a field that libtreadle " TREADLE_VERSION " does not have");

    treadle_info earlier = {offsetof(treadle_info, failed_task), .failed_task = 99};
    assert_ok(treadle_describe(client, outputs[1], &earlier, TEST_TIMEOUT_MS));
    ck_assert(earlier.size == sizeof(int64_t) && earlier.failed_task == 99);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_of("library", TESTS(the_library_exports_only_its_own_names,
                                             the_library_has_no_way_to_abort_or_print,
                                             the_readme_shows_the_example_as_it_is));
    add_mixed_cluster_tests(
        suite, TESTS(the_library_works_from_cxx, the_library_leaves_signal_handlers_alone,
                     a_missing_function_or_plugin_is_named, an_invalid_task_submits_nothing,
                     a_null_is_an_error_and_no_crash, structs_of_other_releases_are_understood));
    return suite;
}
