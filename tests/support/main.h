/* Every test program defines test_suite(); main.c runs it. */
#pragma once

/* Check's old name for a failed test is Treadle's for returning an error. */
#pragma push_macro("fail")
#undef fail
#include <check.h>
#undef fail
#pragma pop_macro("fail")

#include <stdint.h>

Suite *test_suite(void);

/* A list of tests that ends with NULL. */
#define TESTS(...) ((const TTest *const[]){__VA_ARGS__, NULL})

/* Each test gets its own process and empty folder. `setup` and `teardown` may be NULL. */
void add_tests(Suite *suite, const char *name, SFun setup, SFun teardown,
               const TTest *const *tests);

/* A suite of tests that need nothing set up. */
Suite *suite_of(const char *name, const TTest *const *tests);

/* Counts tests as skipped, and says why. */
void skip_tests(const char *reason, const TTest *const *tests);

/* The folder that the program was started in. */
const char *starting_folder(void);

void write_file(const char *path, const char *text);

/* The caller frees it. */
char *read_file(const char *path);

#define assert_contains(text, part) \
    ck_assert_msg(strstr(text, part), "\"%s\" is not in \"%.1500s\"", part, text)

/* The next of a repeatable series, below `limit`. */
static inline uint64_t random_below(uint64_t *state, uint64_t limit)
{
    uint64_t mixed = *state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return (mixed ^ mixed >> 31) % limit;
}
