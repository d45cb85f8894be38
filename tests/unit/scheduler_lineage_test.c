/* Tests which tasks the scheduler's core runs again when a result is lost. */
#include "tests/unit/scheduler_rig.h"

static void start_with_lineage(void)
{
    lineage_limit = MIB;
    start_with_two_workers();
}

/* Makes a result from `input` on W1. The task names no worker, so it may run again elsewhere. */
static uint64_t derive_on_w1(uint64_t input)
{
    FROM(W0, pause, .reason = "so that W1 is chosen");
    uint64_t task = SUBMIT(.inputs = NUMBERS(input));
    uint64_t attempt = expect_assignment(W1, task);
    FROM(W1, fetched, .buffer = input);
    finish_attempt(W1, attempt, MIB, MILLISECOND);
    FROM(W0, pause, .reason = "");
    return task;
}

START_TEST(a_lost_result_is_made_from_an_input_that_is_still_there)
{
    uint64_t lost = derive_on_w1(make_buffer_on(W0, MIB, MILLISECOND));
    EVENT(PEER_LEFT, .peer = W1);
    expect_assignment(W0, lost);
}
END_TEST

START_TEST(an_input_that_its_last_consumer_may_be_overwriting_is_made_again_first)
{
    uint64_t input = make_buffer_on(W0, MIB, MILLISECOND);
    derive_on_w1(input);
    uint64_t last_consumer = SUBMIT(.inputs = NUMBERS(input), .needs = only_on(W0));
    FROM(CLIENT, release, .buffers = NUMBERS(input));
    uint64_t attempt = expect_assignment(W0, last_consumer);

    EVENT(PEER_LEFT, .peer = W1);
    end_turn();
    ck_assert_uint_eq(TAKE(&mail[W0], revoke)->attempt, attempt);
    FROM(W0, ended, .attempt = attempt, .status = TREADLE_CANCELLED);
    expect_assignment(W0, input);
}
END_TEST

START_TEST(a_late_report_of_a_fetch_does_not_drop_what_its_worker_is_making_again)
{
    uint64_t data = SUBMIT();
    end_turn();
    uint64_t maker = mail_count(&mail[W0], MSG_assign) > 0 ? W0 : W1, other = W0 + W1 - maker;
    finish_attempt(maker, expect_assignment(maker, data), MIB, 1);
    uint64_t reader = SUBMIT(.inputs = NUMBERS(data), .needs = only_on(other));
    uint64_t attempt = expect_assignment(other, reader);
    EVENT(PEER_LEFT, .peer = maker);
    FROM(other, ended, .attempt = attempt, .status = TREADLE_CANCELLED);
    expect_assignment(other, data);
    assert_dropped(other, data);

    FROM(other, fetched, .buffer = data);
    end_turn();
    assert_mail(&mail[other], drop, 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler lineage");
    add_tests(suite, "losses", start_with_lineage, stop_scheduler,
              TESTS(a_late_report_of_a_fetch_does_not_drop_what_its_worker_is_making_again,
                    a_lost_result_is_made_from_an_input_that_is_still_there,
                    an_input_that_its_last_consumer_may_be_overwriting_is_made_again_first));
    return suite;
}
