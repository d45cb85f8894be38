/* The examples, run as a user would. Their checksums do not depend on workers or devices. */
#include "tests/support/cluster.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char graph[PATH_MAX];

static const char *run_sampling(const char *const *arguments)
{
    struct process *example =
        process_start("sampling", ARGS(built("examples/sampling").text), arguments);
    ck_assert_int_eq(process_wait(example), 0);

    char link[32];
    snprintf(link, sizeof link, "-> w0: %s (", transport_under_test());
    assert_contains(process_log(example), link);
    return process_log(example);
}

START_TEST(hello_prints_only_its_answer)
{
    start_cluster(1, NULL);
    const char *output =
        output_of(ARGS(built("examples/hello").text, built("examples/hello.so").text));
    ck_assert_str_eq(output, "4 8 12\n");
}
END_TEST

START_TEST(sampling_checks_a_generated_graph)
{
    start_cluster(3, NULL);
    const char *output = run_sampling(ARGS("--scale", "12"));
    assert_contains(output, "checksum b6ece086a2436de3");
}
END_TEST

START_TEST(sampling_checks_the_email_graph)
{
    start_cluster(2, NULL);
    const char *output = run_sampling(ARGS(graph));
    assert_contains(output,
                    "checked: 2982 + 12663 edges from 301 seeds, checksum 64f8f90e8761d9e4");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("examples");
    add_cluster_tests(suite,
                      TESTS(hello_prints_only_its_answer, sampling_checks_a_generated_graph));

    const char *path = getenv("TEST_GRAPH");
    if (realpath(path ? path : "../shared/graphs/email-Eu-core.txt", graph))
        add_cluster_tests(suite, TESTS(sampling_checks_the_email_graph));
    else
        skip_tests("TEST_GRAPH does not name SNAP's email-Eu-core.txt",
                   TESTS(sampling_checks_the_email_graph));
    return suite;
}
