#include "common/os/countdown.h"
#include "tests/support/main.h"

/* Looks when it is told to, and returns when the countdown has ended. */
static uint64_t run_out(struct countdown *countdown)
{
    uint64_t now = countdown_next_check(countdown);
    while (!countdown_has_ended(countdown, now))
        now = countdown_next_check(countdown);
    return now;
}

START_TEST(it_ends_at_its_deadline)
{
    ck_assert_uint_eq(run_out(&(struct countdown){7 * SECOND + 1, SECOND}), 7 * SECOND + 1);
    ck_assert(countdown_has_ended(&(struct countdown){SECOND, SECOND}, SECOND));
    ck_assert_uint_eq(countdown_next_check(&(struct countdown){NEVER, SECOND}), NEVER);
}
END_TEST

START_TEST(it_stands_still_during_a_suspension)
{
    struct countdown countdown = {5 * SECOND, 0};
    ck_assert(!countdown_has_ended(&countdown, COUNTDOWN_INTERVAL + 600 * SECOND));
    ck_assert_uint_eq(run_out(&countdown), 605 * SECOND);
}
END_TEST

START_TEST(a_suspension_does_not_revive_it)
{
    struct countdown countdown = {SECOND, 0};
    run_out(&countdown);
    ck_assert(countdown_has_ended(&countdown, 600 * SECOND));
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("countdown", TESTS(it_ends_at_its_deadline, it_stands_still_during_a_suspension,
                                       a_suspension_does_not_revive_it));
}
