/*
 * Tests groups from C and from job files. TORCH_PYTHON names an interpreter that has PyTorch and
 * cloudpickle, for the tests that train across hosts.
 */
#include "tests/support/cluster.h"
#include "tests/support/hosts.h"
#include "tests/support/shell.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

/*
 * A recovery waits for workers for the longer of the two graces. `worker-grace` must stay short: it
 * is also the wait for a command that has ended too recently for the journal to know.
 */
static void wait_long_for_workers_after_restarts(void)
{
    setenv("TREADLE_CLIENT_GRACE", "1m", true);
}

/* ---- From C ---- */

static void submit_group(treadle_task task, treadle_future **ranks)
{
    task.fn = plugin_function("place");
    assert_ok(treadle_submit(client, &task, ranks));
}

START_TEST(each_rank_knows_its_place_and_shares_the_first_failure)
{
    start_cluster(3, NULL);
    treadle_future *ranks[3];
    submit_group(TREADLE_TASK(.ranks = 3), ranks);
    for (int64_t rank = 0; rank < 3; rank++)
        ck_assert_int_eq(number_of(ranks[rank]), 300 + rank);

    submit_group(TREADLE_TASK(.ranks = 3, WITH_ARGS(TREADLE_INT("failing_rank", 2))), ranks);
    for (size_t rank = 0; rank < 3; rank++)
        assert_fails(outcome_of(ranks[rank]), TREADLE_FAILED, "rank 2");
    expect_text(0, "treadle trace -o trace.json && cat trace.json", ", rank 2");
}
END_TEST

START_TEST(a_group_that_waits_is_listed_and_outlives_the_scheduler)
{
    wait_long_for_workers_after_restarts();
    start_cluster(2, NULL);
    struct gate gate = gate_start("w1");
    treadle_future *ranks[2];
    submit_group(TREADLE_TASK(.ranks = 2), ranks);
    await_explanation(ranks[0], "claimed");
    expect(0, "treadle status | grep -E '^place +2 +waiting +-$'");

    process_stop(scheduler, SIGKILL);
    start_scheduler(NULL);
    gate_open(&gate);
    ck_assert_int_eq(number_of(ranks[0]), 200);
    ck_assert_int_eq(number_of(ranks[1]), 201);
}
END_TEST

/* ---- From job files, on hosts of their own ---- */

static void start_on_host(const char *name, const char *host)
{
    struct path worker = built("bin/treadle-worker");
    process_start(name,
                  ARGS("ip", "netns", "exec", host, "unshare", "-u", "sh", "-c",
                       "hostname $0; exec \"$@\"", host, worker.text),
                  ARGS("--name", name, "--device", "cpu"));
}

/* The host "one" has two workers, and "two" has one. */
static void start_hosts(void)
{
    make_hosts();
    enter_host("head");
    start_scheduler(ARGS("--listen", "0.0.0.0:7000"));
    start_on_host("a", "one");
    start_on_host("b", "one");
    start_on_host("c", "two");
    connect_client(3);
}

START_TEST(a_group_is_packed_onto_one_host_unless_it_asks_for_nodes)
{
    start_hosts();
    treadle_future *ranks[2];
    assert_ok(treadle_submit(
        client, &TREADLE_TASK(.fn = plugin_function("whereabouts"), .ranks = 2), ranks));
    ck_assert_str_ne(whereabouts_of(ranks[0]).worker, "c");
    ck_assert_str_ne(whereabouts_of(ranks[1]).worker, "c");

    write_file("job.yaml", "tasks:\n"
                           "- run: echo $seed $RANK/$WORLD_SIZE $(hostname) $MASTER_ADDR\n"
                           "  nodes: 2\n"
                           "  for_each: {seed: 1..3}\n"
                           "  stdout: out.$seed.$node\n");
    expect(0, "treadle run job.yaml");
    expect(0, "for seed in 1 2 3; do\n"
              "  case $(cat out.$seed.* | xargs) in\n"
              "  \"$seed 0/2 one 192.0.2.2 $seed 1/2 two 192.0.2.2\") ;;\n"
              "  \"$seed 0/2 two 192.0.2.3 $seed 1/2 one 192.0.2.3\") ;;\n"
              "  *) cat out.*; exit 1\n"
              "esac; done");
}
END_TEST

START_TEST(a_node_that_fails_stops_the_others_and_a_rerun_runs_them_all)
{
    start_hosts();
    write_file("job.yaml", "tasks:\n"
                           "- name: train\n"
                           "  nodes: 2\n"
                           "  retries: 1\n"
                           "  run: |\n"
                           "    echo >>starts.$RANK\n"
                           "    test -e fixed && exit\n"
                           "    [ $RANK = 1 ] || sleep 600\n"
                           "    until cmp -s starts.0 starts.1; do sleep 0.01; done\n"
                           "    exit 7\n"
                           "- {name: report, run: touch reported, after: train}\n");
    expect_text(1, "treadle run job.yaml", "train[node=1]");
    expect(0, "treadle status last | grep -E 'node=1. +failed .* 7'");
    expect(0, "touch fixed && treadle rerun last && test -e reported");
    expect_text(0, "echo $(wc -l <starts.0) $(wc -l <starts.1)", "3 3");
}
END_TEST

START_TEST(a_sweep_of_groups_outlives_the_scheduler)
{
    wait_long_for_workers_after_restarts();
    start_hosts();
    write_file("job.yaml", "tasks:\n"
                           "- nodes: 2\n"
                           "  for_each: {seed: 1..12}\n"
                           "  run: |\n"
                           "    echo $MASTER_PORT >>port.$seed.$node\n"
                           "    until cmp -s port.$seed.0 port.$seed.1; do sleep 0.01; done\n"
                           "    until [ $seed -lt $(cat limit) ]; do sleep 0.01; done\n");
    expect(0, "echo 1 >limit; treadle submit job.yaml");
    for (int limit = 1; limit <= 13; limit += 4) {
        char script[128];
        snprintf(script, sizeof script,
                 "echo %d >next; mv next limit; until [ -s port.%d.1 ]; do sleep 0.01; done", limit,
                 limit < 12 ? limit : 12);
        expect(0, script);
        process_stop(scheduler, SIGKILL);
        start_scheduler(ARGS("--listen", "0.0.0.0:7000"));
    }
    expect_text(0, "treadle wait last", "24 succeeded");
    expect_text(0, "echo $(cat port.* | wc -l) starts", "24 starts");
}
END_TEST

START_TEST(more_nodes_than_hosts_are_explained)
{
    start_hosts();
    write_file("job.yaml", "tasks: [{name: train, run: 'true', nodes: 3}]");
    expect(0, "treadle submit job.yaml");
    expect_text(0, "treadle explain last", "3 hosts");
    expect(0, "treadle cancel last");
}
END_TEST

/* ---- PyTorch, over Gloo ---- */

static void start_hosts_for_torch(void)
{
    setenv("GLOO_SOCKET_IFNAME", "eth0", true); /* since the hosts' names are in no resolver */
    setenv("SOURCE", starting_folder(), true);
    start_hosts();
}

START_TEST(training_resumes_after_the_loss_of_a_rank)
{
    start_hosts_for_torch();
    expect(0, "treadle drain b");
    const char *output = expect(0, "PYTHONPATH=$SOURCE/client/python "
                                   "$TORCH_PYTHON $SOURCE/examples/training/lose_a_rank.py runs");
    assert_contains(output, "rank 1 starts at step 100, over gloo");
    assert_contains(output, "the weights are the same");
}
END_TEST

START_TEST(torchrun_needs_no_options)
{
    start_hosts_for_torch();
    const char *output = expect(0, "cd $SOURCE/examples/training; example=$PWD; cd - &&"
                                   "PATH=$(dirname $TORCH_PYTHON):$PATH SCRIPT=$example/train.py "
                                   "treadle run --logs $example/job.yaml");
    assert_contains(output, "rank 1 starts at step 0, over gloo");
    assert_contains(output, "step 200: loss");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("groups");
    add_tcp_cluster_tests(suite, TESTS(each_rank_knows_its_place_and_shares_the_first_failure,
                                       a_group_that_waits_is_listed_and_outlives_the_scheduler));
    const TTest *const *on_hosts =
        TESTS(a_group_is_packed_onto_one_host_unless_it_asks_for_nodes,
              a_node_that_fails_stops_the_others_and_a_rerun_runs_them_all,
              a_sweep_of_groups_outlives_the_scheduler, more_nodes_than_hosts_are_explained);
    const TTest *const *with_torch =
        TESTS(training_resumes_after_the_loss_of_a_rank, torchrun_needs_no_options);
    bool has_hosts = can_make_hosts();
    if (has_hosts)
        add_tcp_cluster_tests(suite, on_hosts);
    else
        skip_tests("network namespaces are not allowed", on_hosts);
    if (has_hosts && getenv("TORCH_PYTHON"))
        add_tcp_cluster_tests(suite, with_torch);
    else
        skip_tests("it needs network namespaces and TORCH_PYTHON", with_torch);
    return suite;
}
