/* A followed sweep of commands, among the other clients and the faults of the random scenarios. */
#include "tests/simulator/scenario.h"
#include "tests/support/main.h"

START_TEST(no_output_is_lost_and_no_command_is_left_waiting)
{
    uint64_t stray_pieces = 0;
    for (uint64_t seed = 1; seed <= 300; seed++) {
        struct scenario scenario = scenario_random(seed);
        scenario.followed_commands = 1 + seed % 4;
        stray_pieces += simulate(&scenario).stray_pieces;
        scenario_free(&scenario);
    }
    ck_assert_uint_gt(stray_pieces, 20); /* so restarts came while pieces were on their way */
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("followed");
    add_tests(suite, "followed", NULL, NULL,
              TESTS(no_output_is_lost_and_no_command_is_left_waiting));
    return suite;
}
