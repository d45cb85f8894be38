/* Tests the countdown with made-up times, so that nothing really waits or is suspended. */
#include "common/os/countdown.h"
#include "tests/support/main.h"

/* Checks the countdown whenever a check is due. Returns the time at which it expired. */
static uint64_t run_until_expired(struct countdown *countdown)
{
    uint64_t now = countdown_next_check(countdown);
    while (!countdown_check_expired(countdown, now))
        now = countdown_next_check(countdown);
    return now;
}

START_TEST(expires_at_its_deadline)
{
    struct countdown ordinary = {.deadline = 7 * SECOND + 1, .checked_at = SECOND};
    ck_assert_uint_eq(run_until_expired(&ordinary), 7 * SECOND + 1);

    struct countdown immediate = {.deadline = SECOND, .checked_at = SECOND};
    ck_assert(countdown_check_expired(&immediate, SECOND));

    struct countdown endless = {.deadline = NEVER, .checked_at = SECOND};
    ck_assert_uint_eq(countdown_next_check(&endless), NEVER);
}
END_TEST

START_TEST(does_not_count_a_suspension)
{
    struct countdown countdown = {.deadline = 5 * SECOND};
    ck_assert(!countdown_check_expired(&countdown, COUNTDOWN_INTERVAL + 600 * SECOND));
    ck_assert_uint_eq(run_until_expired(&countdown), 605 * SECOND);
}
END_TEST

START_TEST(stays_expired_after_a_suspension)
{
    struct countdown countdown = {.deadline = SECOND};
    run_until_expired(&countdown);
    ck_assert(countdown_check_expired(&countdown, 600 * SECOND));
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("countdown", TESTS(expires_at_its_deadline, does_not_count_a_suspension,
                                       stays_expired_after_a_suspension));
}
