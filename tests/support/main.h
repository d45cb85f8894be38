/* Every test program defines test_suite(); main.c runs it. */
#pragma once

#include <check.h>

/* Check's old name for a failed test is Treadle's for returning an error. */
#undef fail

Suite *test_suite(void);
