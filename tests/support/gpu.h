/* Finds a real GPU, for the tests that cannot do without one. */
#pragma once

#include <stdbool.h>

/* Returns the device that TEST_DEVICE names, or the first GPU if that device is `cpu`. */
const char *gpu_id(void);

/* Tells whether gpu_id() can be opened. test_suite() may call this to decide what to skip. */
bool has_gpu(void);
