/* Tests how a job's shell scripts are run, and what a flag means when it is given twice. */
#include "tests/support/shell.h"

#include <stdio.h>
#include <stdlib.h>

#define RUN "treadle run --local --devices cpu "

static void set_up(void)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s:/usr/bin:/bin", built("bin").text);
    clearenv();
    setenv("PATH", path, true);
    setenv("HOME", ".", true);
    setenv("TMPDIR", ".", true);
    setenv("TREADLE_TRANSPORT", "tcp", true);
}

START_TEST(a_script_stops_at_its_first_failing_command)
{
    write_file("job.yaml", "tasks:\n"
                           "- name: lines\n"
                           "  run: |\n"
                           "    cd no-such-folder\n"
                           "    touch went-on\n"
                           "- {name: pipe, run: '(exit 7) | cat; touch went-on'}\n"
                           "- {name: allowed, run: 'false || true; if false; then :; fi'}\n"
                           "- {name: off, run: 'set +e; false; true'}\n");
    const char *output = expect(1, RUN "job.yaml");
    assert_contains(output, "exited with status 7");
    assert_contains(output, "2 succeeded, 2 failed");
    expect(1, "test -e went-on");
}
END_TEST

START_TEST(an_exported_function_reaches_a_script_and_those_it_calls)
{
    write_file("inner", "#!/bin/bash\nmodule inner\n");
    write_file(".bashrc", "echo read by mistake\n");
    write_file("job.yaml", "tasks: [{run: 'module outer; ./inner', stdout: out}]");
    expect(0, "chmod +x inner; bash -c 'module() { echo loaded \"$1\"; }; export -f module; "
              "SSH_CLIENT=x SHLVL=0 " RUN "job.yaml; exit'");
    ck_assert_str_eq(expect(0, "cat out"), "loaded outer\nloaded inner\n");
}
END_TEST

START_TEST(repeated_lists_and_maps_add_up)
{
    expect(0,
           "TREADLE_RESOURCES=a=1,b=1 " RUN "--for-each '{lr: [1, 2]}' --for-each '{seed: 3..4}' "
           "--workers cpu0 --workers '[x, y]' --resources '{a: 1}' --resources '{b: 1}' "
           "--runs-once --runs-once -- sh -c 'echo $lr$seed >>runs'");
    ck_assert_str_eq(expect(0, "sort runs"), "13\n14\n23\n24\n");
}
END_TEST

START_TEST(other_repeated_flags_are_refused)
{
    static const char *const mistakes[][2] = {
        {RUN "--for-each '{a: [1]}' --for-each '{a: [2]}' -- true", "given twice with 'a'"},
        {RUN "--resources '{a: 1}' --resources b -- true", "only once as a map"},
        {RUN "--retries 1 --retries 2 -- true", "'retries' is given twice, as '1' and as '2'"},
        {RUN "--stdout a --stdout=b -- true", "'stdout' is given twice"},
        {RUN "--dev 0 -- true", "--devices is given twice, as 'cpu' and as '0'"},
        {"treadle settings --config a --config b", "--config is given twice"},
        {"treadle trace -o a --output b", "--output is given twice"},
        {"treadle-worker --resources a=1 --resources b=1", "--resources is given twice"},
        {"treadle-scheduler --state-dir a --state-dir b", "--state-dir is given twice"},
        {"echo 'tasks: [{run: a, Run: b}]' | " RUN "-", "'run' is given twice"},
        {"echo 'tasks: [{run: a, env: {A: 1, A: 2}}]' | " RUN "-", "duplicate key 'A'"},
        {"echo 'tasks: [{<<: {run: a}, <<: {run: b}}]' | " RUN "-", "<<"},
    };
    for (size_t i = 0; i < COUNT_OF(mistakes); i++)
        expect_text(2, mistakes[i][0], mistakes[i][1]);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scripts");
    add_tests(suite, "scripts", set_up, processes_stop,
              TESTS(a_script_stops_at_its_first_failing_command,
                    an_exported_function_reaches_a_script_and_those_it_calls,
                    repeated_lists_and_maps_add_up, other_repeated_flags_are_refused));
    return suite;
}
