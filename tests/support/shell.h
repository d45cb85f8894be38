/* Shell commands, in which `treadle` is the one under test. */
#pragma once

#include "tests/support/process.h"

struct process *start_script(const char *script);

/* Gives what it has printed, which lasts until the next call. */
const char *expect(int exit_code, const char *script);

void expect_text(int exit_code, const char *script, const char *part);
