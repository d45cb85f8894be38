/* Holds the one mapping from the library's statuses to the command's exit codes. */
#include "client/cli/base/cli_error.h"

#include "client/cli/ui/print.h"

#include <treadle/treadle.h>

bool cli_error_check(treadle_status status, struct error *err)
{
    if (status != TREADLE_OK)
        return fail(err, status, "%s", treadle_error());
    return true;
}

int cli_error_report(const struct error *err)
{
    fflush(stdout); /* so that the error comes last if both streams go to one place */
    print_line(stderr, "treadle: %s", err->message);
    switch (err->status) {
    case TREADLE_INVALID:
    case TREADLE_NOT_FOUND:
        return EXIT_USAGE;
    case TREADLE_UNREACHABLE:
    case TREADLE_LOST:
        return EXIT_UNREACHABLE;
    case TREADLE_CANCELLED:
        return EXIT_INTERRUPTED;
    case TREADLE_TIMEOUT:
        return EXIT_TIMED_OUT;
    default:
        return EXIT_FAILED;
    }
}
