/* Tests that `treadle run --local` never waits for a worker that its cluster cannot get. */
#include "tests/support/detached.h"
#include "tests/support/main.h"
#include "tests/support/pretend.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void set_up(void)
{
    set_up_detached();
    setenv("TREADLE_HOST_CPUS", "2", true);
    setenv("TREADLE_HOST_MEMORY", "8GiB", true);
    setenv("TREADLE_RESOURCES", "licence=1", true);
}

/* Runs a job whose second task has `keys`, and asserts that even the first has not run. */
static void assert_refused(const char *keys, const char *lack)
{
    char job[256];
    snprintf(job, sizeof job,
             "tasks: [{name: first, run: touch ran}, {name: second, after: first, %s}]", keys);
    write_file("job.yaml", job);
    const char *output = expect(2, "treadle run --local job.yaml");
    assert_contains(output, "this cluster can never run 'second', which waits for ");
    assert_contains(output, lack);
    ck_assert_int_ne(access("ran", F_OK), 0);
    ck_assert_str_eq(expect(0, "ls -A tmp"), "");
}

START_TEST(what_no_worker_has_is_refused_before_anything_runs)
{
    assert_refused("run: x, gpus: 1", "a GPU worker");
    assert_refused("kernel: '__global__ void k(int *a) {}', outputs: [{size: 4}]", "a GPU worker");
    assert_refused("run: x, cpus: 3", "3 cores");
    assert_refused("run: x, host_memory: 9GiB", "9 GiB of RAM");
    assert_refused("run: x, resources: {licence: 2}", "2 of the resource 'licence'");
    assert_refused("run: x, workers: cpu2", "a worker named 'cpu2'");
    expect_text(2, "treadle run --local --cpus 3 -- true", "can never run 'true'");
}
END_TEST

START_TEST(all_that_the_cluster_has_may_be_asked_for)
{
    expect(0, "treadle run --local --cpus 2 --host-memory 8GiB --resources '{licence: 1}' "
              "--workers '[cpu1, cpu2]' -- true");
}
END_TEST

START_TEST(the_job_ends_if_the_only_worker_for_a_task_has_left)
{
    write_file("job.yaml", "tasks:\n"
                           "- name: first\n"
                           "  workers: cpu0\n"
                           "  run: treadle drain --cluster-file tmp/*/cluster.yaml cpu1\n"
                           "- {name: second, after: first, workers: cpu1, run: 'true'}\n");
    expect_text(1, "treadle run --local job.yaml",
                "The rest is cancelled: this cluster can never run 'second', which waits for a "
                "worker named 'cpu1'.");
}
END_TEST

START_TEST(gpus_must_be_there_and_cpu_tasks_need_no_cpu_worker)
{
    pretend_machine("gpu 16384 A\ngpu 16384 A\n");
    assert_refused("run: x, gpus: 3", "3 GPUs");
    assert_refused("run: x, gpus: 0, cpus: 3", "3 cores");
    write_file("job.yaml", "tasks:\n"
                           "- {name: train, run: 'true', gpus: 2}\n"
                           "- {name: report, after: train, gpus: 0,\n"
                           "   run: 'echo \"[$CUDA_VISIBLE_DEVICES] $TREADLE_WORKER\"'}\n");
    expect_text(0, "treadle run --local --logs job.yaml", "[] gpu");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("local_run");
    add_tests(suite, "cpus", set_up, tear_down_detached,
              TESTS(what_no_worker_has_is_refused_before_anything_runs,
                    all_that_the_cluster_has_may_be_asked_for,
                    the_job_ends_if_the_only_worker_for_a_task_has_left));
    const TTest *const *with_cuda = TESTS(gpus_must_be_there_and_cpu_tasks_need_no_cpu_worker);
#ifdef HAVE_CUDA
    add_tests(suite, "gpus", set_up, tear_down_detached, with_cuda);
#else
    skip_tests("this build has no stand-in for CUDA", with_cuda);
#endif
    return suite;
}
