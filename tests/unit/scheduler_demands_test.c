/* What clients are told of needs that no worker meets. */
#include "tests/unit/scheduler_rig.h"

static void let_time_pass(void)
{
    end_turn();
    uint64_t deadline = scheduler_deadline(scheduler);
    ck_assert_uint_le(deadline, now + 3 * SECOND);
    now = deadline;
    end_turn();
}

static void assert_told(const char *lack, bool is_over)
{
    const struct msg_unmet_needs *unmet = TAKE(&mail[CLIENT], unmet_needs);
    assert_contains(unmet->lack, lack);
    ck_assert_int_eq(unmet->is_over, is_over);
    assert_mail(&mail[CLIENT], unmet_needs, 0);
}

START_TEST(a_lack_is_told_once_after_a_while_and_taken_back_when_a_worker_meets_it)
{
    add_worker(W0, false);
    SUBMIT(.function = gpu_function);
    SUBMIT(.function = gpu_function);
    end_turn();
    assert_mail(&mail[CLIENT], unmet_needs, 0);
    let_time_pass();
    assert_told("waits for a GPU worker", false);

    add_worker(W1, false);
    let_time_pass();
    assert_mail(&mail[CLIENT], unmet_needs, 0);
    add_worker(W2, true);
    assert_told("waits for a GPU worker", true);
}
END_TEST

START_TEST(a_lack_is_told_while_the_task_still_waits_for_its_inputs)
{
    add_worker(W0, false);
    uint64_t input = SUBMIT();
    uint64_t task = SUBMIT(.inputs = NUMBERS(input), .needs = only_on(W1));
    let_time_pass();
    assert_told("a worker named 'w1'", false);
    SAY(CLIENT, cancel, .buffer = task);
    end_turn();
    assert_told("a worker named 'w1'", true);
}
END_TEST

START_TEST(a_lack_is_told_when_the_last_fit_worker_leaves)
{
    add_worker(W0, false);
    assigned(W0, SUBMIT());
    ck_assert_uint_eq(scheduler_deadline(scheduler), NEVER);
    happen(PEER_LEFT, W0);
    let_time_pass();
    assert_told("a first worker", false);
}
END_TEST

START_TEST(too_few_gpus_on_one_host_are_a_lack)
{
    add_worker(W0, true);
    needs_draft.size = 0;
    require(ENCODE(&needs_draft, needs, .gpus = 4));
    SUBMIT(.needs = bytes_span(&needs_draft));
    let_time_pass();
    assert_told("4 GPUs on one host; the most that are to be had is 1", false);
}
END_TEST

START_TEST(a_put_with_no_worker_is_told_of_too)
{
    SAY(CLIENT, put, .buffer = ++last_id, .size = MIB);
    let_time_pass();
    assert_told("a first worker", false);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler demands");
    add_tests(suite, "lacks", start_scheduler, stop_scheduler,
              TESTS(a_lack_is_told_once_after_a_while_and_taken_back_when_a_worker_meets_it,
                    a_lack_is_told_while_the_task_still_waits_for_its_inputs,
                    a_lack_is_told_when_the_last_fit_worker_leaves,
                    too_few_gpus_on_one_host_are_a_lack, a_put_with_no_worker_is_told_of_too));
    return suite;
}
