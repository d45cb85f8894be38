/* An assertion for inner loops. Check's own assertions write to a file even if they pass. */
#pragma once

#include "tests/support/main.h"

#define require(condition) ((condition) ? (void)0 : ck_abort_msg("%s does not hold", #condition))
