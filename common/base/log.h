/*
 * Logging. A program chooses where its messages go by filling in a `struct logger`. The client
 * library has no logger: it passes NULL, and so prints nothing.
 */
#pragma once

#include "common/base/base.h"

enum log_level {
    LOG_DEBUG,
    LOG_INFO,
    LOG_WARNING,
    LOG_ERROR,
};

enum log_format {
    LOG_AS_TEXT,
    LOG_AS_JSON,
};

struct logger {
    enum log_level level; /* less severe messages are dropped */
    const char *name;     /* of the process, for `write` to put on each line */

    /* Outputs one message, on the thread that logged it. `line` has no newline. */
    void (*write)(const struct logger *log, enum log_level level, const char *line);
};

/*
 * Logs a message, unless `log` is NULL. Control characters become spaces, so that a message is
 * always one line.
 */
void log_at(const struct logger *log, enum log_level level, const char *format, ...) PRINTF_LIKE(3);

#define log_debug(log, ...) log_at(log, LOG_DEBUG, __VA_ARGS__)
#define log_info(log, ...) log_at(log, LOG_INFO, __VA_ARGS__)
#define log_warning(log, ...) log_at(log, LOG_WARNING, __VA_ARGS__)
#define log_error(log, ...) log_at(log, LOG_ERROR, __VA_ARGS__)
