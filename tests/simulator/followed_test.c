/*
 * Adds a followed sweep of commands to the random scenarios, among their other clients and their
 * faults. The checks are in follower.c.
 */
#include "tests/simulator/scenario_random.h"
#include "tests/simulator/simulate.h"
#include "tests/support/main.h"

START_TEST(no_output_is_lost_and_no_command_is_left_waiting)
{
    uint64_t stray_pieces = 0;
    for (uint64_t seed = 1; seed <= 300; seed++) {
        if (scenario_random_has_loads(seed)) /* whose checks know nothing of the sweep */
            continue;
        struct scenario scenario = scenario_random(seed);
        scenario.followed_commands = 1 + seed % 4;
        stray_pieces += simulate(&scenario).stray_pieces;
        scenario_free(&scenario);
    }

    /* Stray pieces show that some restarts came while output was on its way. */
    ck_assert_uint_gt(stray_pieces, 20);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("followed");
    add_tests(suite, "followed", NULL, NULL,
              TESTS(no_output_is_lost_and_no_command_is_left_waiting));
    return suite;
}
