/* How a failure travels: from the library's status to a `struct error`, and on to an exit code. */
#pragma once

#include "common/base/error.h"

#include <stdlib.h>

/* The exit codes besides EXIT_SUCCESS. Scripts rely on these numbers. */
enum {
    EXIT_FAILED = 1,      /* a task, a check or the request itself has failed */
    EXIT_USAGE = 2,       /* a mistake on the command line or in a file; or no such job or task */
    EXIT_UNREACHABLE = 3, /* no cluster answers */
    EXIT_TIMED_OUT = 124,
    EXIT_INTERRUPTED = 130,
    EXIT_TERMINATED = 143,
};

/*
 * Takes the status that a call of the public library has just returned. Fails with that status and
 * the library's message unless it is TREADLE_OK.
 */
bool cli_error_check(treadle_status status, struct error *err);

/* Prints the error on standard error, and returns the exit code that suits it. */
int cli_error_report(const struct error *err);
