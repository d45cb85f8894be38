/* Tests the scheduler's policy from the shell: jobs' priorities, and which GPUs a command gets. */
#include "tests/support/detached.h"
#include "tests/support/main.h"
#include "tests/support/pretend.h"

START_TEST(jobs_go_by_priority_even_after_a_restart)
{
    write_file("job.yaml", "priority: 5\ntasks: [{run: 'echo $LABEL >>order', workers: cpu1}]\n");
    expect(0, "treadle up --devices cpu\n"
              "LABEL=lowered treadle submit --priority -1 job.yaml &&"
              "treadle submit --workers cpu1 -- sh -c 'echo plain >>order' &&"
              "LABEL=file treadle submit job.yaml &&"
              "treadle submit --priority 9 --workers cpu1 -- sh -c 'echo flag >>order' &&"
              "treadle down --keep && treadle up --devices cpu,cpu && treadle wait 1");
    ck_assert_str_eq(expect(0, "xargs <order"), "flag file plain lowered\n");
    expect_text(2, "treadle submit --priority high job.yaml", "--priority is a whole number");
}
END_TEST

START_TEST(a_command_gets_the_gpus_that_nvlink_joins)
{
    pretend_machine("gpu 1024 A\ngpu 1024 A\nnvlink\ngpu 1024 A\ngpu 1024 A\nnvlink\n");
    write_file("script", "echo $CUDA_VISIBLE_DEVICES | tr , '\\n' | cut -c5 | sort | xargs >gpus");
    expect(0, "treadle run --local --gpus 2 -- sh script");
    ck_assert_str_eq(expect(0, "cat gpus"), "1 3\n");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("policy");
    add_tests(suite, "jobs", set_up_detached, tear_down_detached,
              TESTS(jobs_go_by_priority_even_after_a_restart));
    const TTest *const *with_cuda = TESTS(a_command_gets_the_gpus_that_nvlink_joins);
#ifdef HAVE_CUDA
    add_tests(suite, "gpus", set_up_detached, tear_down_detached, with_cuda);
#else
    skip_tests("this build has no stand-in for CUDA", with_cuda);
#endif
    return suite;
}
