/* Tests who is blamed when tasks keep failing or workers keep dying: the task, or the worker. */
#include "tests/support/cluster.h"
#include "tests/support/shell.h"

#include <stdio.h>
#include <stdlib.h>

static bool is_paused(const char *worker)
{
    return strcmp(worker_now(worker)->state, "paused") == 0;
}

START_TEST(a_typo_pauses_no_worker)
{
    start_cluster(3, NULL);
    struct gate other_work = gate_start("w0");
    expect(1, "treadle run --share 1 --for-each '{seed: 1..30}' -- sh -c 'pyhton train.py'");
    ck_assert(!is_paused("w1") && !is_paused("w2"));
    expect(0, "treadle run --share 1 -- true");
    gate_open(&other_work);
}
END_TEST

START_TEST(a_broken_worker_is_paused_and_fails_little_of_a_sweep)
{
    start_cluster(2, NULL);
    write_file("script", "echo >>$TREADLE_WORKER\n"
                         "[ $TREADLE_WORKER = w0 ] || exit 1\n"
                         "until [ -e open-$seed ] || [ -e open ]; do sleep 0.01; done\n");
    struct process *run =
        start_script("exec treadle run --share 1 --for-each '{seed: 1..40}' -- sh script");
    expect(0, "until [ -e w0 ] && [ \"$(cat w1 | wc -l)\" -ge 5 ]; do sleep 0.01; done");
    expect(0, "touch open-{1..20}");
    eventually(is_paused("w1"));
    assert_contains(worker_now("w1")->reason, "the same work succeeds elsewhere");
    write_file("open", "");
    ck_assert_int_eq(process_wait(run), 1);
    expect(0, "[ $(wc -l <w1) -le 10 ]");
}
END_TEST

START_TEST(a_command_that_kills_three_workers_fails_and_those_beside_it_succeed)
{
    setenv("TREADLE_WORKER_GRACE", "10ms", true);
    start_cluster(4, ARGS("--concurrency", "4"));
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        char path[16], pid[16];
        snprintf(path, sizeof path, "w%zu", i);
        snprintf(pid, sizeof pid, "%d", workers[i]->pid);
        write_file(path, pid);
    }
    write_file("job.yaml",
               "tasks:\n"
               "- name: innocent\n"
               "  for_each: {i: 1..6}\n"
               "  run: until [ $(cat killed | wc -l) -ge 2 ]; do sleep 0.01; done\n"
               "- name: killer\n"
               "  run: echo $TREADLE_WORKER >>killed; kill -9 $(cat $TREADLE_WORKER); sleep 60\n");
    write_file("killed", "");
    const char *output = expect(1, "treadle run job.yaml");
    assert_contains(output, "it seems to bring workers down: 3 were lost while running it (w");
    assert_contains(output, "6 succeeded");
    ck_assert_uint_eq(cluster_now()->worker_count, 1);

    for (size_t i = 0; i < COUNT_OF(workers); i++)
        if (cluster_now()->workers[0]->name[1] != (char)('0' + i))
            process_wait(workers[i]);
}
END_TEST

START_TEST(a_task_outlasts_any_number_of_workers_that_are_stopped)
{
    start_cluster(1, NULL);
    struct gate gate = gate_start(NULL);
    for (int i = 0; i < 4; i++) {
        process_stop(workers[0], SIGTERM);
        eventually(cluster_now()->worker_count == 0);
        start_worker(0, NULL);
        gate_await_running(&gate);
    }
    gate_open(&gate);
    assert_ok(outcome_of(gate.future));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("blame");
    add_tcp_cluster_tests(
        suite, TESTS(a_typo_pauses_no_worker, a_broken_worker_is_paused_and_fails_little_of_a_sweep,
                     a_command_that_kills_three_workers_fails_and_those_beside_it_succeed,
                     a_task_outlasts_any_number_of_workers_that_are_stopped));
    return suite;
}
