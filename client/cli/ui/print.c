/* Printing leaves write errors in the stream's error flag, where print_flush() finds them. */
#include "client/cli/ui/print.h"

#include "common/base/must.h"
#include "common/text/safe_text.h"

#include <unistd.h>

void print_vline(FILE *stream, const char *format, va_list arguments)
{
    char *line;
    must(vasprintf(&line, format, arguments) >= 0);
    char *safe_line = printable_copy(line);
    fprintf(stream, "%s\n", safe_line);
    free(safe_line);
    free(line);
}

void print_line(FILE *stream, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_vline(stream, format, arguments);
    va_end(arguments);
}

void print_json(json_t *document)
{
    must(document != NULL);
    json_dumpf(document, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(PRINT_JSON_DIGITS));
    putchar('\n');
    json_decref(document);
}

void print_json_line(json_t *document)
{
    json_dumpf(document, stdout, JSON_COMPACT | JSON_REAL_PRECISION(PRINT_JSON_DIGITS));
    putchar('\n');
    json_decref(document);
}

bool print_flush(struct error *err)
{
    /* A network file system may report that it is full only when a descriptor is closed. */
    if (fflush(stdout) != 0 || close(dup(STDOUT_FILENO)) != 0)
        return fail_errno(err, "cannot write the output");
    if (ferror(stdout))
        return fail(err, TREADLE_SYSTEM, "cannot write all of the output");
    return true;
}
