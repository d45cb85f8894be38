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

START_TEST(sampling_checks_the_email_graph)
{
    start_cluster(2, NULL);
    const char *output = run_sampling(ARGS(graph));
    assert_contains(output,
                    "checked: 2982 + 12663 edges from 301 seeds, checksum 64f8f90e8761d9e4");
}
END_TEST

static const struct workload {
    const char *program, *arguments[5], *verdict;
} workloads[] = {
    {"examples/fetch", {"--rows", "100001"}, "checked: 100001 rows"},
    {"examples/transpose_sum",
     {"--order", "210", "--tiles", "3"},
     "checked: the sum is 44238.70312"},
    {"examples/join", {"--rows", "50000"}, "checked: 14871 matches"},
    {"examples/join", {"--rows", "1"}, "checked: 0 matches"},
    {"examples/sampling", {"--scale", "12"}, "checksum b6ece086a2436de3"},
};

static void run_workloads(void)
{
    for (const struct workload *it = workloads; it < workloads + COUNT_OF(workloads); it++) {
        struct process *example =
            process_start("example", ARGS(built(it->program).text, "--repeat", "1"), it->arguments);
        ck_assert_msg(process_wait(example) == 0, "%s", process_log(example));
        assert_contains(process_log(example), it->verdict);
    }
}

START_TEST(the_workloads_check_their_results)
{
    start_cluster(3, NULL);
    run_workloads();
}
END_TEST

START_TEST(their_floors_give_the_same_results_with_no_cluster)
{
    setenv("TREADLE_DEVICE", device_under_test(), true);
    setenv("LD_PRELOAD", built("bench/no_runtime.so").text, true);
    setenv("ASAN_OPTIONS", "verify_asan_link_order=0", true);
    run_workloads();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("examples");
    add_cluster_tests(suite,
                      TESTS(hello_prints_only_its_answer, the_workloads_check_their_results));
    add_mixed_cluster_tests(suite, TESTS(their_floors_give_the_same_results_with_no_cluster));

    const char *path = getenv("TEST_GRAPH");
    if (realpath(path ? path : "../shared/graphs/email-Eu-core.txt", graph))
        add_cluster_tests(suite, TESTS(sampling_checks_the_email_graph));
    else
        skip_tests("TEST_GRAPH does not name SNAP's email-Eu-core.txt",
                   TESTS(sampling_checks_the_email_graph));
    return suite;
}
