/* Formats each message as a single line, and hands it to the logger's `write` function. */
#include "common/base/log.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

void log_at(const struct logger *log, enum log_level level, const char *format, ...)
{
    if (!log || level < log->level)
        return;

    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    for (char *c = line; *c; c++)
        if (iscntrl((unsigned char)*c))
            *c = ' ';
    log->write(log, level, line);
}
