/* Formats errors into their fixed buffers. Nothing here allocates, so it works without memory. */
#include "common/base/error.h"

#include <errno.h>
#include <stdio.h>

void error_vset(struct error *err, treadle_status status, const char *format, va_list arguments)
{
    err->status = status;
    vsnprintf(err->message, sizeof err->message, format, arguments);
}

void error_set(struct error *err, treadle_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_vset(err, status, format, arguments);
    va_end(arguments);
}

static void append_cause(struct error *err, const char *cause)
{
    size_t length = strlen(err->message);
    snprintf(err->message + length, sizeof err->message - length, ": %s", cause);
}

static treadle_status status_for_errno(int code)
{
    switch (code) {
    case ENOENT:
        return TREADLE_NOT_FOUND;
    case ENOMEM:
        return TREADLE_NO_MEMORY;
    default:
        return TREADLE_SYSTEM;
    }
}

void error_set_errno(struct error *err, const char *format, ...)
{
    int code = errno;
    va_list arguments;
    va_start(arguments, format);
    error_vset(err, status_for_errno(code), format, arguments);
    va_end(arguments);

    char text[128];
    append_cause(err, strerror_r(code, text, sizeof text));
}

void error_add_context(struct error *err, const char *format, ...)
{
    struct error cause = *err;
    va_list arguments;
    va_start(arguments, format);
    error_vset(err, cause.status, format, arguments);
    va_end(arguments);
    append_cause(err, cause.message);
}
