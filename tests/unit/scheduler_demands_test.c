/* Tests that the scheduler's core reports to a client when no worker can meet its tasks' needs. */
#include "tests/unit/scheduler_rig.h"

/* Moves the clock to the core's next deadline, which must be soon, and ends the turn there. */
static void advance_to_deadline(void)
{
    end_turn();
    uint64_t deadline = scheduler_deadline(scheduler);
    ck_assert_uint_le(deadline, now + 3 * SECOND);
    now = deadline;
    end_turn();
}

/* Takes the client's only `unmet_needs`, whose description must contain `lack`. */
static const struct msg_unmet_needs *take_report(const char *lack)
{
    assert_mail(&mail[CLIENT], unmet_needs, 1);
    const struct msg_unmet_needs *report = TAKE(&mail[CLIENT], unmet_needs);
    assert_contains(report->lack, lack);
    return report;
}

static void assert_lack_reported(const char *lack)
{
    ck_assert(!take_report(lack)->is_over);
}

static void assert_lack_is_over(const char *lack)
{
    ck_assert(take_report(lack)->is_over);
}

START_TEST(a_lack_is_reported_once_after_a_delay_and_ends_when_a_worker_meets_it)
{
    add_cpu_worker(W0);
    SUBMIT(.function = gpu_function);
    SUBMIT(.function = gpu_function);
    end_turn();
    assert_mail(&mail[CLIENT], unmet_needs, 0);
    advance_to_deadline();
    assert_lack_reported("waits for a GPU worker");

    add_cpu_worker(W1);
    advance_to_deadline();
    assert_mail(&mail[CLIENT], unmet_needs, 0);
    add_gpu_worker(W2);
    assert_lack_is_over("waits for a GPU worker");
}
END_TEST

START_TEST(a_lack_is_reported_while_the_task_still_waits_for_its_inputs)
{
    add_cpu_worker(W0);
    uint64_t input = SUBMIT();
    uint64_t task = SUBMIT(.inputs = NUMBERS(input), .needs = only_on(W1));
    advance_to_deadline();
    assert_lack_reported("a worker named 'w1'");
    FROM(CLIENT, cancel, .buffer = task);
    end_turn();
    assert_lack_is_over("a worker named 'w1'");
}
END_TEST

START_TEST(a_lack_is_reported_when_the_last_suitable_worker_leaves)
{
    add_cpu_worker(W0);
    expect_assignment(W0, SUBMIT());
    ck_assert_uint_eq(scheduler_deadline(scheduler), NEVER);
    EVENT(PEER_LEFT, .peer = W0);
    advance_to_deadline();
    assert_lack_reported("a first worker");
}
END_TEST

START_TEST(too_few_gpus_on_one_host_are_a_lack)
{
    add_gpu_worker(W0);
    SUBMIT(.needs = encode_needs((struct msg_needs){.gpus = 4}));
    advance_to_deadline();
    assert_lack_reported("4 GPUs of one model on one host; the most that are to be had is 1");
}
END_TEST

START_TEST(a_put_with_no_worker_is_a_lack)
{
    FROM(CLIENT, put, .buffer = take_id(), .size = MIB);
    advance_to_deadline();
    assert_lack_reported("a first worker");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler demands");
    add_tests(suite, "lacks", start_scheduler, stop_scheduler,
              TESTS(a_lack_is_reported_once_after_a_delay_and_ends_when_a_worker_meets_it,
                    a_lack_is_reported_while_the_task_still_waits_for_its_inputs,
                    a_lack_is_reported_when_the_last_suitable_worker_leaves,
                    too_few_gpus_on_one_host_are_a_lack, a_put_with_no_worker_is_a_lack));
    return suite;
}
