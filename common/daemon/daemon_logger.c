/*
 * The text format is for people, and uses local time. The JSON format is for log collectors, and
 * uses UTC. Each line is one call of fprintf(), so that lines from different threads do not mix.
 */
#include "common/daemon/daemon_logger.h"

#include "common/base/must.h"
#include "common/text/safe_text.h"
#include "common/text/text.h"

#include <stdio.h>
#include <time.h>

static void write_text(const struct logger *log, enum log_level level, const char *line)
{
    static const char *const prefixes[] = {
        [LOG_DEBUG] = "debug: ",
        [LOG_INFO] = "",
        [LOG_WARNING] = "warning: ",
        [LOG_ERROR] = "error: ",
    };
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct tm local;
    char timestamp[32];
    strftime(timestamp, sizeof timestamp, "%F %T", localtime_r(&now.tv_sec, &local));
    long milliseconds = now.tv_nsec / (long)MILLISECOND;

    fprintf(stderr, "%s.%03ld %s: %s%s\n", timestamp, milliseconds, log->name, prefixes[level],
            line);
}

static void write_json(const struct logger *log, enum log_level level, const char *line)
{
    static const char *const level_names[] = {
        [LOG_DEBUG] = "debug",
        [LOG_INFO] = "info",
        [LOG_WARNING] = "warning",
        [LOG_ERROR] = "error",
    };
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct tm utc;
    char timestamp[32];
    strftime(timestamp, sizeof timestamp, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    text_append(timestamp, sizeof timestamp, ".%06ldZ", now.tv_nsec / (long)MICROSECOND);

    json_t *record = json_pack("{ss ss so so}", "time", timestamp, "level", level_names[level],
                               "name", json_text(log->name), "message", json_text(line));
    char *text = json_dumps(record, JSON_COMPACT);
    must(text != NULL);
    fprintf(stderr, "%s\n", text);
    free(text);
    json_decref(record);
}

struct logger daemon_logger(const char *name, const struct settings *settings)
{
    return (struct logger){
        .level = settings->log_level,
        .name = name,
        .write = settings->log_format == LOG_AS_JSON ? write_json : write_text,
    };
}
