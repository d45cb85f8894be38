/* The delays between retries of a failed fetch, and when they end. */
#include "proto/link/retry.h"
#include "tests/support/main.h"

#define START (100 * SECOND)

static const struct error transient = {.status = TREADLE_UNREACHABLE, .message = "reset"};
static struct retry_state retries;

/* Fails each try at once, and checks the delays. Returns the time at which retrying gives up. */
static uint64_t fail_until_given_up(uint64_t now)
{
    uint64_t delay = 2 * MILLISECOND;
    for (;;) {
        uint64_t next = retry_schedule(&retries, now, &transient);
        if (next == NEVER)
            return now;
        ck_assert_uint_eq(next - now, delay);
        delay = min_u64(2 * delay, 500 * MILLISECOND);
        now = next;
    }
}

START_TEST(backs_off_and_gives_up_after_ten_seconds)
{
    uint64_t taken = fail_until_given_up(START) - START;
    ck_assert(taken > 10 * SECOND && taken <= 10 * SECOND + 500 * MILLISECOND);
}
END_TEST

START_TEST(a_lasting_failure_is_not_tried_again)
{
    const struct error denied = {.status = TREADLE_DENIED, .message = "no"};
    ck_assert_uint_eq(retry_schedule(&retries, START, &denied), NEVER);
}
END_TEST

START_TEST(a_failure_long_after_the_last_starts_a_new_series)
{
    uint64_t later = retry_schedule(&retries, START, &transient) + 10 * SECOND + 1;
    ck_assert_uint_gt(fail_until_given_up(later), later + 10 * SECOND);
}
END_TEST

START_TEST(waiting_to_start_uses_up_no_time)
{
    uint64_t now = START, waited = 0;
    for (uint64_t due; (due = retry_schedule(&retries, now, &transient)) != NEVER;) {
        now = due + 6 * SECOND;
        waited += 6 * SECOND;
        retry_note_start(&retries, now);
    }
    uint64_t taken = now - START - waited;
    ck_assert(taken > 10 * SECOND && taken <= 10 * SECOND + 500 * MILLISECOND);
}
END_TEST

START_TEST(a_long_wait_starts_a_new_series)
{
    uint64_t now = START;
    while (now < START + 9 * SECOND)
        now = retry_schedule(&retries, now, &transient);
    now += 11 * SECOND;
    retry_note_start(&retries, now);
    ck_assert_uint_gt(fail_until_given_up(now), now + 10 * SECOND);
}
END_TEST

START_TEST(the_timeout_outlasts_a_slow_detection)
{
    retries.timeout = retry_timeout_to_outlast(60 * SECOND);
    ck_assert_uint_gt(fail_until_given_up(START), START + 62 * SECOND);
    ck_assert_uint_eq(retry_timeout_to_outlast(NEVER), NEVER);
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("retry",
                    TESTS(backs_off_and_gives_up_after_ten_seconds,
                          a_lasting_failure_is_not_tried_again, waiting_to_start_uses_up_no_time,
                          a_long_wait_starts_a_new_series, the_timeout_outlasts_a_slow_detection,
                          a_failure_long_after_the_last_starts_a_new_series));
}
