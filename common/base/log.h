/* Logging through a sink that the program chooses. The client library has none, and is silent. */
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
    enum log_level level; /* the least that is written */
    const char *name;
    void (*write)(const struct logger *log, enum log_level level, const char *line);
};

/* Does nothing if `log` is NULL. Control characters become spaces, so a line stays one line. */
void log_at(const struct logger *log, enum log_level level, const char *format, ...) PRINTF_LIKE(3);

#define log_debug(log, ...) log_at(log, LOG_DEBUG, __VA_ARGS__)
#define log_info(log, ...) log_at(log, LOG_INFO, __VA_ARGS__)
#define log_warning(log, ...) log_at(log, LOG_WARNING, __VA_ARGS__)
#define log_error(log, ...) log_at(log, LOG_ERROR, __VA_ARGS__)
