/*
 * Runs bash scripts for a test. In a script, `treadle` and the daemons are those of the build under
 * test, and a pipeline fails if any of its commands fails.
 */
#pragma once

#include "tests/support/process.h"

/*
 * Starts a script without waiting. For signals to reach its command, begin the script with "exec".
 */
struct process *start_script(const char *script);

/*
 * Runs a script, and asserts its exit code. Returns its output and errors together. The text comes
 * from process_log(), so it is valid only until the next script is run or a log is read.
 */
const char *expect(int exit_code, const char *script);

/* Runs a script, and asserts its exit code and that its output or errors contain `part`. */
void expect_text(int exit_code, const char *script, const char *part);
