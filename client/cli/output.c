#include "client/cli/output.h"

#include "common/base/must.h"

#include <poll.h>
#include <stdarg.h>
#include <unistd.h>

void print_line(FILE *stream, const char *format, ...)
{
    char *line;
    va_list arguments;
    va_start(arguments, format);
    must(vasprintf(&line, format, arguments) >= 0);
    va_end(arguments);
    char *safe = printable(line);
    fprintf(stream, "%s\n", safe);
    free(safe);
    free(line);
}

bool is_terminal(FILE *stream)
{
    const char *kind = getenv("TERM");
    return isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
}

bool reader_has_left(int fd)
{
    struct pollfd watched = {.fd = fd};
    return poll(&watched, 1, 0) > 0 && (watched.revents & (POLLERR | POLLHUP));
}

bool flush_output(struct error *err)
{
    /* A network's file system may tell only at a close that it had no room. */
    if (fflush(stdout) != 0 || close(dup(STDOUT_FILENO)) != 0)
        return fail_errno(err, "cannot write the output");
    return !ferror(stdout) || fail(err, TREADLE_SYSTEM, "cannot write all of the output");
}

void print_json(json_t *document)
{
    must(document != NULL);
    json_dumpf(document, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    putchar('\n');
    json_decref(document);
}
