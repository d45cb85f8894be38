#include "common/daemon/daemon.h"

#include "common/base/must.h"
#include "common/daemon/log_file.h"
#include "common/text/safe_text.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

static void write_line(const struct logger *log, enum log_level level, const char *line)
{
    static const char *const labels[] = {
        [LOG_DEBUG] = "debug: ",
        [LOG_INFO] = "",
        [LOG_WARNING] = "warning: ",
        [LOG_ERROR] = "error: ",
    };
    struct timespec now;
    struct tm local;
    char stamp[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%F %T", localtime_r(&now.tv_sec, &local));
    fprintf(stderr, "%s.%03ld %s: %s%s\n", stamp, now.tv_nsec / 1000000, log->name, labels[level],
            line);
}

static void write_json(const struct logger *log, enum log_level level, const char *line)
{
    static const char *const levels[] = {[LOG_DEBUG] = "debug",
                                         [LOG_INFO] = "info",
                                         [LOG_WARNING] = "warning",
                                         [LOG_ERROR] = "error"};
    struct timespec now;
    struct tm utc;
    char stamp[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    append_text(stamp, sizeof stamp, ".%06ldZ", now.tv_nsec / 1000);
    json_t *record = json_pack("{ss ss so so}", "time", stamp, "level", levels[level], "name",
                               json_text(log->name), "message", json_text(line));
    char *text = json_dumps(record, JSON_COMPACT);
    must(text != NULL);
    fprintf(stderr, "%s\n", text);
    free(text);
    json_decref(record);
}

struct logger daemon_logger(const char *name, const struct settings *settings)
{
    return (struct logger){.level = settings->log_level,
                           .name = name,
                           .write = settings->log_format == LOG_AS_JSON ? write_json : write_line};
}

static sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    return signals;
}

static uint64_t usual_file_limit = RLIM_INFINITY;

void daemon_prepare(void)
{
    sigset_t signals = stop_signals();
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    /* With millions of records freed, either would stall the loop at some malloc() or free(). */
    mallopt(M_MXFAST, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
    mallopt(M_MMAP_THRESHOLD, 4 * MIB); /* which no longer adapts by itself */

    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        usual_file_limit = files.rlim_cur;
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    log_file_watch();
}

uint64_t daemon_usual_file_limit(void)
{
    return usual_file_limit;
}

void describe_exit(struct error *description, int code, int signal_number)
{
    const char *name = sigabbrev_np(signal_number);
    if (signal_number)
        error_set(description, TREADLE_FAILED, "killed by SIG%s (%s)", name ? name : "RT",
                  strsignal(signal_number));
    else
        error_set(description, TREADLE_FAILED, "exited with status %d", code);
}

static bool is_put_off(struct stop_watcher *watcher)
{
    sigset_t pending;
    struct signalfd_siginfo taken;
    sigpending(&pending);
    return watcher->put_off && !sigismember(&pending, SIGINT) && watcher->put_off(watcher) &&
           read(watcher->fd, &taken, sizeof taken) > 0 && taken.ssi_signo == SIGTERM;
}

/* The signal is left pending, for any later watcher to see. */
static void on_signal(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct stop_watcher *watcher = CONTAINER_OF(poll, struct stop_watcher, poll);
    watcher->has_fired = true;
    if (is_put_off(watcher))
        return;
    uv_poll_stop(poll);
    uv_stop(poll->loop);
}

bool stop_watcher_start(struct stop_watcher *watcher, uv_loop_t *loop, struct error *err)
{
    sigset_t signals = stop_signals();
    *watcher = (struct stop_watcher){.fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)};
    if (watcher->fd < 0 || uv_poll_init(loop, &watcher->poll, watcher->fd) < 0)
        return fail_errno(err, "cannot watch for signals");
    uv_poll_start(&watcher->poll, UV_READABLE, on_signal);
    return true;
}

void stop_watcher_free(struct stop_watcher *watcher)
{
    if (watcher->fd >= 0)
        close(watcher->fd);
}
