/*
 * The frame of every test program, on top of the Check library. A program defines test_suite(), and
 * main.c runs the suite. Each test runs in a process of its own, and starts in an empty folder of
 * its own. If a test fails, the *.log files in its folder are printed.
 *
 * TEST_ONLY=TEXT runs only the tests whose names contain TEXT, and CK_RUN_CASE=NAME only one case.
 */
#pragma once

/* Check defines a macro `fail`, which would hide Treadle's function of that name. */
#pragma push_macro("fail")
#undef fail
#include <check.h>
#undef fail
#pragma pop_macro("fail")

#include <stdint.h>

/* Each test program defines this. It runs first, in the process that tests are forked from. */
Suite *test_suite(void);

/*
 * Makes a list of tests that ends with NULL. The list lasts until the end of the enclosing block.
 */
#define TESTS(...) ((const TTest *const[]){__VA_ARGS__, NULL})

/*
 * Adds the tests to `suite` as a case called `name`. `setup` and `teardown` run in each test's own
 * process and folder, and either may be NULL. A test that fails ends at once, without `teardown`.
 */
void add_tests(Suite *suite, const char *name, SFun setup, SFun teardown,
               const TTest *const *tests);

/* Returns a new suite with one case, of tests that need nothing set up. */
Suite *suite_of(const char *name, const TTest *const *tests);

/* Counts the tests as skipped, and prints the reason. Call it in place of add_tests(). */
void skip_tests(const char *reason, const TTest *const *tests);

/* Returns the folder that the program was started in, which is usually the top of the checkout. */
const char *starting_folder(void);

/* Creates or replaces a file. An error fails the test. */
void write_file(const char *path, const char *text);

/* Returns a file of up to 16 MiB as a string, which the caller frees. An error fails the test. */
char *read_file(const char *path);

/* Asserts that `part` occurs in `text`. Both may be evaluated twice. */
#define assert_contains(text, part) \
    ck_assert_msg(strstr(text, part), "\"%s\" is not in \"%.1500s\"", part, text)

/*
 * Returns a pseudo-random number below `limit`, and advances `*state`. Any seed is a valid state.
 */
static inline uint64_t random_below(uint64_t *state, uint64_t limit)
{
    uint64_t mixed = *state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return (mixed ^ mixed >> 31) % limit;
}
